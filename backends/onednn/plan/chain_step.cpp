// The interpreter that runs a chain, a tile at a time.
#include "plan/chain.hpp"

namespace samewise::onednn {
namespace {

constexpr int64_t tile_limit = 512;

// Each term has a register: room for one tile in the worker's scratch memory.
struct Load {
  int term;
  Chain::Source source;
};

struct Instruction {
  int term;
  Kernel kernel;
  std::array<int, 3> operands;
};

struct Tape {
  View out;
  std::vector<Load> uniforms;  // The same in every tile.
  std::vector<Load> loads;     // Tensors 1, 2, ... of the walk.
  std::vector<Instruction> instructions;
  Ints registers;  // For each term, an offset in the scratch memory.
  int64_t scratch_size = 0;
};

bool is_contiguous(Pitch pitch, const Walk::Tile& tile) {
  return (pitch.column == 1 || tile.columns == 1) && (pitch.row == tile.columns || tile.rows == 1);
}

// One worker's share of a run.
class Interpreter {
 public:
  Interpreter(const Tape& tape, const Walk& walk, const Frame& frame, uint32_t worker)
      : tape_(tape),
        walk_(walk),
        frame_(frame),
        scratch_(frame.scratch_of(worker)),
        terms_(frame.scratch_of<void*>(worker)) {
    for (size_t term = 0; term < tape.registers.size(); ++term) terms_[term] = register_of(term);
    for (const auto& [term, source] : tape.uniforms) {
      const void* value = source.view ? static_cast<void*>(frame.at(*source.view)) : &*source.bits;
      copy_tile(source.element_size, value, {0, 0}, terms_[term], {0, 1}, 1, walk.tile_size());
    }
  }

  void run(const Walk::Tile& tile) {
    for (size_t i = 0; i < tape_.loads.size(); ++i) load(i, tile);
    const int result = tape_.instructions.back().term;
    std::byte* target = frame_.at(tape_.out) + tile.offsets[0] * tape_.out.element_size();
    const bool direct = is_contiguous(walk_.pitch(0), tile);
    terms_[result] = direct ? target : register_of(result);
    for (const auto& [term, kernel, operands] : tape_.instructions) {
      kernel(terms_[operands[0]], terms_[operands[1]], terms_[operands[2]], terms_[term],
             tile.rows * tile.columns);
    }
    if (direct) return;
    copy_tile(tape_.out.element_size(), terms_[result], {tile.columns, 1}, target, walk_.pitch(0),
              tile.rows, tile.columns);
  }

 private:
  std::byte* register_of(size_t term) const { return scratch_ + tape_.registers[term]; }

  void load(size_t index, const Walk::Tile& tile) {
    const auto& [term, source] = tape_.loads[index];
    std::byte* first = frame_.at(*source.view) + tile.offsets[index + 1] * source.element_size;
    const Pitch pitch = walk_.pitch(index + 1);
    if (is_contiguous(pitch, tile)) {
      terms_[term] = first;
      return;
    }
    terms_[term] = register_of(term);
    // A broadcast operand, such as a bias, is often the same as in the tile before.
    const Gathered wanted{first, tile.rows, tile.columns};
    if (std::exchange(gathered_[index], wanted) == wanted) return;
    copy_tile(source.element_size, first, pitch, terms_[term], {tile.columns, 1}, tile.rows,
              tile.columns);
  }

  using Gathered = std::tuple<const std::byte*, int64_t, int64_t>;

  const Tape& tape_;
  const Walk& walk_;
  const Frame& frame_;
  std::byte* scratch_;
  void** terms_;  // Where each term's tile is now. This table starts the scratch memory.
  std::array<Gathered, Chain::max_operands> gathered_{};
};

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

Tape record(const std::vector<Chain::Source>& sources, int result, const View& out) {
  const std::vector<int> last = last_readers(sources, result);
  Tape tape{.out = out, .registers = Ints(result + 1)};
  tape.scratch_size = aligned_size(std::ssize(last) * int64_t{sizeof(void*)});
  std::map<int64_t, Ints> spare;  // Registers of computed terms that are done, by element size.
  for (int term = 0; term <= result; ++term) {
    if (last[term] < 0) continue;
    const Chain::Source& source = sources[term];
    if (Ints& free = spare[source.element_size]; source.kernel != nullptr && !free.empty()) {
      tape.registers[term] = free.back();
      free.pop_back();
    } else {
      tape.registers[term] = tape.scratch_size;
      // The extra line keeps the registers from falling into the same cache sets.
      tape.scratch_size += tile_limit * source.element_size + SW_ALIGNMENT;
    }
    if (source.kernel == nullptr) {
      const bool varies = source.view && source.view->distinct_count() > 1;
      (varies ? tape.loads : tape.uniforms).push_back({term, source});
      continue;
    }
    Instruction instruction{term, source.kernel, source.operands};
    for (int& operand : instruction.operands) operand = std::max(operand, 0);
    tape.instructions.push_back(instruction);
    for (int done = 0; done < term; ++done) {
      if (last[done] != term || sources[done].kernel == nullptr) continue;
      spare[sources[done].element_size].push_back(tape.registers[done]);
    }
  }
  return tape;
}

}  // namespace

Step chain_step(const std::vector<Chain::Source>& sources, int result, const View& out) {
  const Tape tape = record(sources, result, out);
  Step step{.writes = {out}, .scratch_size = tape.scratch_size, .overwritable = tape.loads.size()};
  std::vector<Sizes> strides = {out.strides};
  for (const Load& load : tape.loads) {
    step.reads.push_back(*load.source.view);
    strides.emplace_back(load.source.view->strides);
  }
  for (const Load& load : tape.uniforms) {
    if (load.source.view) step.reads.push_back(*load.source.view);
  }
  step.run = [tape, walk = Walk(out.shape, strides, tile_limit)](const Frame& frame) {
    spread(frame.threads, walk.tile_count(), walk.tile_size() * std::ssize(tape.instructions),
           [&](int64_t begin, int64_t end, uint32_t worker) {
             Interpreter interpreter(tape, walk, frame, worker);
             for (int64_t index = begin; index < end; ++index) interpreter.run(walk.tile(index));
           });
  };
  return step;
}

}  // namespace samewise::onednn
