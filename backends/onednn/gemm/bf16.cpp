// When the own GEMM takes a bf16 form, and the rounding of its operand.
#include "dnnl/device_state.hpp"
#include "gemm/panels.hpp"
#include "lower/chain.hpp"

namespace samewise::onednn {
namespace {

// Whether the subgraph has more weights than a cache holds from run to run. A constant that is far
// larger than `w` may be a table, of which a run reads little.
bool is_read_from_memory(const Plan& plan, const View& w) {
  const int64_t own = w.count() * w.element_size();
  int64_t bytes = 0;
  for (const sw_value* constant : plan.constants.sources()) {
    if (sdk::byte_size(*constant) / 16 <= own) bytes += sdk::byte_size(*constant);
  }
  return bytes >= int64_t{48} << 20;
}

}  // namespace

Arithmetic float_arithmetic(const Plan& plan, const View& w, int64_t rows, const WindowedInput& x) {
  const int64_t terms = w.shape.end()[-2];
  if ((plan.allow & SW_ALLOW_BF16) == 0 || w.dtype != SW_F32 || !plan.is_constant(w) ||
      (terms % 2 != 0 && (!x.can_pad || terms == 1))) {
    return Arithmetic::floats;
  }
  if (plan.device.products == GemmChoice::own_bf16) return Arithmetic::bf16_dots;
  // All of x is rounded, even what a stride skips, and an odd count of terms is copied again.
  const double min_uses = terms % 2 == 0 ? 32 : 128;
  if (x.multiplications < min_uses * static_cast<double>(x.elements)) return Arithmetic::floats;
  if (tile_kernels().has_fast_bf16_dots) {
    // Rounding x takes a pass, which needs many columns to pay off. AMX is faster for many rows.
    const bool gains = w.shape.back() >= 32 && w.count() >= 2048 && (rows <= 32 || !plan.uses_bf16);
    return gains ? Arithmetic::bf16_dots : Arithmetic::floats;
  }
  // Widening costs instructions, and only pays off where the time goes into reading the weights.
  const bool gains = rows <= 2 && w.count() >= 1 << 18 && is_read_from_memory(plan, w);
  return gains ? Arithmetic::bf16_widened : Arithmetic::floats;
}

View operand_for(Plan& plan, Arithmetic arithmetic, const View& x, const Ints& order) {
  if (!is_bf16(arithmetic)) return converted(plan, x, SW_F32, order);
  return plan.cached_copy(x, SW_BF16, order, [&] {
    Chain chain(plan, x.shape);
    const Term rounded = chain.apply(FusedOp::bf16_operand, SW_BF16, {chain.read(x)});
    const size_t steps_before = plan.steps.size();
    const View written = chain.write(rounded, order, "round to bf16");
    if (plan.steps.size() > steps_before)
      plan.steps.back().is_rounding = plan.steps.back().reads.size() == 1;
    return plan.dense(written, order);
  });
}

}  // namespace samewise::onednn
