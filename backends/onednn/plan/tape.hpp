// A chain, as the instructions that take one tile through it.
#pragma once

#include "plan/chain.hpp"

namespace samewise::onednn {

// Each term has a register: room for one tile in the worker's scratch memory.
struct Tape {
  static constexpr int64_t tile_limit = 512;

  struct Load {
    int term;
    Chain::Source source;
  };

  struct Instruction {
    int term;
    Kernel kernel;
    std::array<int, 3> operands;
  };

  // For the term `result` of `sources`, which is a computed one.
  Tape(const std::vector<Chain::Source>& sources, int result);

  int result() const { return instructions.back().term; }

  std::vector<Load> uniforms;  // The same in every tile.
  std::vector<Load> loads;
  std::vector<Instruction> instructions;
  Ints registers;  // For each term, an offset in the scratch memory.
  int64_t scratch_size = 0;
};

// One worker's registers, at the start of its scratch memory.
class Registers {
 public:
  // Fills those of the uniforms, for tiles of up to that size.
  Registers(const Tape& tape, const Frame& frame, uint32_t worker, int64_t tile_size);

  std::byte* own(size_t term) const { return scratch_ + tape_.registers[term]; }
  // Where the term's tile is: in its own register, unless that is changed here.
  void*& operator[](size_t term) const { return terms_[term]; }

  void execute(int64_t count) const {
    for (const auto& [term, kernel, operands] : tape_.instructions) {
      kernel(terms_[operands[0]], terms_[operands[1]], terms_[operands[2]], terms_[term], count);
    }
  }

 private:
  const Tape& tape_;
  std::byte* scratch_;
  void** terms_;  // This table starts the scratch memory.
};

}  // namespace samewise::onednn
