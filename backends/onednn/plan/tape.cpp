#include "plan/tape.hpp"

namespace samewise::onednn {
namespace {

// For each term, the last one that reads it; -1 if the result does not need it.
std::vector<int> last_readers(const std::vector<Chain::Source>& sources, int result) {
  std::vector<int> last(result + 1, -1);
  last[result] = result;
  for (int term = result; term >= 0; --term) {
    for (const int operand : sources[term].operands) {
      if (last[term] >= 0 && operand >= 0) last[operand] = std::max(last[operand], term);
    }
  }
  return last;
}

}  // namespace

Tape::Tape(const std::vector<Chain::Source>& sources, int result)
    : registers(result + 1), element_sizes(result + 1) {
  const std::vector<int> last = last_readers(sources, result);
  scratch_size = aligned_size(std::ssize(last) * int64_t{sizeof(void*)});
  std::map<int64_t, Ints> spare;  // Registers of computed terms that are done, by element size.
  for (int term = 0; term <= result; ++term) {
    if (last[term] < 0) continue;
    const Chain::Source& source = sources[term];
    element_sizes[term] = source.element_size;
    if (Ints& free = spare[source.element_size]; source.kernel != nullptr && !free.empty()) {
      registers[term] = free.back();
      free.pop_back();
    } else {
      registers[term] = scratch_size;
      // The extra line keeps the registers from falling into the same cache sets.
      scratch_size += tile_limit * source.element_size + SW_ALIGNMENT;
    }
    if (source.kernel == nullptr) {
      const bool varies = source.view && source.view->distinct_count() > 1;
      (varies ? loads : uniforms).push_back({term, source});
      continue;
    }
    Instruction instruction{term, source.kernel, source.operands};
    for (int& operand : instruction.operands) operand = std::max(operand, 0);
    instructions.push_back(instruction);
    for (int done = 0; done < term; ++done) {
      if (last[done] != term || sources[done].kernel == nullptr) continue;
      spare[sources[done].element_size].push_back(registers[done]);
    }
  }
}

Registers::Registers(const Tape& tape, const Frame& frame, uint32_t worker, int64_t tile_size)
    : tape_(tape), scratch_(frame.scratch_of(worker)), terms_(frame.scratch_of<void*>(worker)) {
  for (size_t term = 0; term < tape.registers.size(); ++term) terms_[term] = own(term);
  for (const auto& [term, source] : tape.uniforms) {
    const void* value = source.view ? static_cast<void*>(frame.at(*source.view)) : &*source.bits;
    copy_tile(source.element_size, value, {0, 0}, terms_[term], {0, 1}, 1, tile_size);
  }
}

}  // namespace samewise::onednn
