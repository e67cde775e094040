// The commonest chains, compiled. Decoding an instruction costs as much as a few elements'
// arithmetic, and keeps a thread from having all its loads in flight at once.
#pragma once

#include <utility>

#include "kernels/vector_chain.hpp"

namespace samewise::cuda {

template <int Chain>
constexpr int last_operand() {
  int last = 0;
  for (const VectorInstr& instr : fixed::chains[Chain].instrs) {
    if (instr.source < VectorInstr::nowhere && instr.source > last) last = instr.source;
  }
  return last;
}
template <int Chain>
constexpr int sources_of = last_operand<Chain>();

template <int Chain, sw_dtype Type, int... Step>
SW_KERNEL_CODE Vector evaluate(const VectorChainArguments& chain, const Vector* loaded,
                               std::integer_sequence<int, Step...>) {
  Vector value{};
  Vector kept{};
  uint32_t mask = 0;
  const auto run = [&]<int I>(std::integral_constant<int, I>) {
    constexpr VectorInstr instr = fixed::chains[Chain].instrs[I];
    if constexpr (instr.op != VectorInstr::none) {
      constexpr bool is_computed =
          I > 0 && fixed::chains[Chain].instrs[I > 0 ? I - 1 : 0].op != VectorInstr::move;
      if (Type != SW_F32 && is_computed) value = widened(Type, narrowed(Type, value));
      if constexpr (I > 0 && fixed::chains[Chain].instrs[I > 0 ? I - 1 : 0].keep != 0) kept = value;
      const Vector other = instr.source < VectorInstr::nowhere ? loaded[instr.source - 1]
                           : instr.source == VectorInstr::constant
                               ? filled<vector_width>(reinterpreted<float>(chain.instrs[I].bits))
                               : kept;
      value = applied(instr, value, other, mask);
    }
  };
  (run(std::integral_constant<int, Step>()), ...);
  return value;
}

template <int Variant>
SW_KERNEL_CODE void run_item(const FixedChainArguments& chain, int64_t item) {
  constexpr int which = Variant / float_type_count;
  constexpr sw_dtype type = float_type_of(Variant);
  int32_t offsets[1 + sources_of<which>];
  unrolled<1 + sources_of<which>>([&](int i) {
    offsets[i] = offset_of(chain.operands[i].walk, static_cast<uint32_t>(item) * vector_width);
  });
  Vector loaded[sources_of<which>];
  unrolled<sources_of<which>>([&](int i) {
    loaded[i] = load_floats<vector_width>(type, chain.launch.operands[1 + i], offsets[1 + i]);
  });
  store_floats(
      type, chain.launch.operands[0], offsets[0],
      evaluate<which, type>(chain, loaded, std::make_integer_sequence<int, FixedChain::longest>()));
}

}  // namespace samewise::cuda
