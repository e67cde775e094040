// A chain, compiled to the instructions that take one tile through it, and their interpreter.
#pragma once

#include "lower/chain.hpp"

namespace samewise::onednn {

// Each term has a register: room for one tile in the worker's scratch memory.
struct Bytecode {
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
  Bytecode(const std::vector<Chain::Source>& sources, int result);

  int result() const { return instructions.back().term; }

  std::vector<Load> uniforms;  // The same in every tile.
  std::vector<Load> loads;
  std::vector<Instruction> instructions;
  std::vector<int64_t> registers;  // For each term, an offset in the scratch memory.
  std::vector<int64_t> element_sizes;
  int64_t tile_size = 4 * tile_limit;  // At least the limit, and more if all types are narrow.
  int64_t scratch_size = 0;
};

// One worker's registers, at the start of its scratch memory.
class Registers {
 public:
  // Fills those of the uniforms, for tiles of up to that size.
  Registers(const Bytecode& code, const RunContext& ctx, uint32_t worker, int64_t tile_size);

  std::byte* own(size_t term) const { return scratch_ + code_.registers[term]; }
  // Where the term's tile is: in its own register, unless that is changed here.
  void*& operator[](size_t term) const { return terms_[term]; }

  // The last instruction writes the result, so it can write each part of a tile to its own place.
  void execute_all_but_last(int64_t count) const {
    for (const auto& [term, kernel, operands] :
         std::span(code_.instructions).first(code_.instructions.size() - 1)) {
      kernel(terms_[operands[0]], terms_[operands[1]], terms_[operands[2]], terms_[term], count);
    }
  }

  void execute_last(int64_t first, int64_t count, void* out) const {
    const Bytecode::Instruction& last = code_.instructions.back();
    const auto operand = [&](size_t i) {
      const int term = last.operands[i];
      return static_cast<std::byte*>(terms_[term]) + first * code_.element_sizes[term];
    };
    last.kernel(operand(0), operand(1), operand(2), out, count);
  }

 private:
  const Bytecode& code_;
  std::byte* scratch_;
  void** terms_;  // This table starts the scratch memory.
};

}  // namespace samewise::onednn
