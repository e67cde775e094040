// The interpreter that runs a chain, a tile at a time.
#include "plan/tape.hpp"

namespace samewise::onednn {
namespace {

bool is_contiguous(Pitch pitch, const Walk::Tile& tile) {
  return (pitch.column == 1 || tile.columns == 1) && (pitch.row == tile.columns || tile.rows == 1);
}

// One worker's share of a run.
class Interpreter {
 public:
  Interpreter(const Tape& tape, const View& out, const Walk& walk, const Frame& frame,
              uint32_t worker)
      : tape_(tape),
        out_(out),
        walk_(walk),
        frame_(frame),
        terms_(tape, frame, worker, walk.tile_size()) {}

  void run(const Walk::Tile& tile) {
    for (size_t i = 0; i < tape_.loads.size(); ++i) load(i, tile);
    const int result = tape_.result();
    std::byte* target = frame_.at(out_) + tile.offsets[0] * out_.element_size();
    const bool direct = is_contiguous(walk_.pitch(0), tile);
    terms_.execute_all_but_last(tile.rows * tile.columns);
    terms_.execute_last(0, tile.rows * tile.columns, direct ? target : terms_.own(result));
    if (direct) return;
    copy_tile(out_.element_size(), terms_.own(result), {tile.columns, 1}, target, walk_.pitch(0),
              tile.rows, tile.columns);
  }

 private:
  void load(size_t index, const Walk::Tile& tile) {
    const auto& [term, source] = tape_.loads[index];
    std::byte* first = frame_.at(*source.view) + tile.offsets[index + 1] * source.element_size;
    const Pitch pitch = walk_.pitch(index + 1);
    if (is_contiguous(pitch, tile)) {
      terms_[term] = first;
      return;
    }
    terms_[term] = terms_.own(term);
    // A broadcast operand, such as a bias, is often the same as in the tile before.
    const Gathered wanted{first, tile.rows, tile.columns};
    if (std::exchange(gathered_[index], wanted) == wanted) return;
    copy_tile(source.element_size, first, pitch, terms_[term], {tile.columns, 1}, tile.rows,
              tile.columns);
  }

  using Gathered = std::tuple<const std::byte*, int64_t, int64_t>;

  const Tape& tape_;
  const View& out_;
  const Walk& walk_;
  const Frame& frame_;
  Registers terms_;
  std::array<Gathered, Chain::max_operands> gathered_{};
};

}  // namespace

Step chain_step(const std::vector<Chain::Source>& sources, int result, const View& out) {
  const auto tape = std::make_shared<const Tape>(sources, result);
  Step step{.writes = {out},
            .scratch_size = tape->scratch_size,
            .overwritable = tape->loads.size(),
            .tape = tape};
  std::vector<Sizes> strides = {out.strides};
  for (const Tape::Load& load : tape->loads) {
    step.reads.push_back(*load.source.view);
    strides.emplace_back(load.source.view->strides);
  }
  for (const Tape::Load& load : tape->uniforms) {
    if (load.source.view) step.reads.push_back(*load.source.view);
  }
  step.run = [tape, out, walk = Walk(out.shape, strides, Tape::tile_limit)](const Frame& frame) {
    spread(frame.threads, walk.tile_count(), walk.tile_size() * std::ssize(tape->instructions),
           [&](int64_t begin, int64_t end, uint32_t worker) {
             Interpreter interpreter(*tape, out, walk, frame, worker);
             for (int64_t index = begin; index < end; ++index) interpreter.run(walk.tile(index));
           });
  };
  return step;
}

}  // namespace samewise::onednn
