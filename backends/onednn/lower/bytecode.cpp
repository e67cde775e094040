#include "lower/bytecode.hpp"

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

bool is_contiguous(Pitch pitch, const Walk::Tile& tile) {
  return (pitch.column == 1 || tile.columns == 1) && (pitch.row == tile.columns || tile.rows == 1);
}

// One worker's share of a run.
struct Interpreter {
  using Gathered = std::tuple<const std::byte*, int64_t, int64_t>;

  const Bytecode& code;
  const View& out;
  const Walk& walk;
  const RunContext& ctx;
  Registers terms;
  std::array<Gathered, Chain::max_operands> gathered{};

  void run(const Walk::Tile& tile) {
    for (size_t i = 0; i < code.loads.size(); ++i) load(i, tile);
    const int result = code.result();
    std::byte* target = ctx.at(out) + tile.offsets[0] * out.element_size();
    const bool direct = is_contiguous(walk.pitch(0), tile);
    terms.execute_all_but_last(tile.rows * tile.columns);
    terms.execute_last(0, tile.rows * tile.columns, direct ? target : terms.own(result));
    if (direct) return;
    copy_tile(out.element_size(), terms.own(result), {tile.columns, 1}, target, walk.pitch(0),
              tile.rows, tile.columns);
  }

  void load(size_t index, const Walk::Tile& tile) {
    const auto& [term, source] = code.loads[index];
    std::byte* first = ctx.at(*source.view) + tile.offsets[index + 1] * source.element_size;
    const Pitch pitch = walk.pitch(index + 1);
    if (is_contiguous(pitch, tile)) {
      terms[term] = first;
      return;
    }
    terms[term] = terms.own(term);
    // A broadcast operand, such as a bias, is often the same as in the tile before.
    const Gathered wanted{first, tile.rows, tile.columns};
    if (std::exchange(gathered[index], wanted) == wanted) return;
    copy_tile(source.element_size, first, pitch, terms[term], {tile.columns, 1}, tile.rows,
              tile.columns);
  }
};

}  // namespace

Bytecode::Bytecode(const std::vector<Chain::Source>& sources, int result)
    : registers(result + 1), element_sizes(result + 1) {
  const std::vector<int> last = last_readers(sources, result);
  for (int term = 0; term <= result; ++term) {
    if (last[term] < 0) continue;
    tile_size =
        std::min(tile_size, std::max(tile_limit, 4 * tile_limit / sources[term].element_size));
  }
  scratch_size = aligned_size(std::ssize(last) * int64_t{sizeof(void*)});
  // Registers of computed terms that are no longer needed, by element size.
  std::map<int64_t, std::vector<int64_t>> spare;
  for (int term = 0; term <= result; ++term) {
    if (last[term] < 0) continue;
    const Chain::Source& source = sources[term];
    element_sizes[term] = source.element_size;
    if (auto& free = spare[source.element_size]; source.kernel != nullptr && !free.empty()) {
      registers[term] = free.back();
      free.pop_back();
    } else {
      registers[term] = scratch_size;
      // The extra line keeps the registers from falling into the same cache sets.
      scratch_size += tile_size * source.element_size + SW_ALIGNMENT;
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

Registers::Registers(const Bytecode& code, const RunContext& ctx, uint32_t worker,
                     int64_t tile_size)
    : code_(code), scratch_(ctx.scratch_of(worker)), terms_(ctx.scratch_of<void*>(worker)) {
  for (size_t term = 0; term < code.registers.size(); ++term) terms_[term] = own(term);
  for (const auto& [term, source] : code.uniforms) {
    const void* value = source.view ? static_cast<void*>(ctx.at(*source.view)) : &*source.bits;
    copy_tile(source.element_size, value, {0, 0}, terms_[term], {0, 1}, 1, tile_size);
  }
}

Step chain_step(const std::shared_ptr<const Bytecode>& code, const View& out) {
  Step step{.writes = {out},
            .scratch_size = code->scratch_size,
            .overwritable = code->loads.size(),
            .code = code};
  std::vector<Sizes> strides = {out.strides};
  for (const Bytecode::Load& load : code->loads) {
    step.reads.push_back(*load.source.view);
    strides.emplace_back(load.source.view->strides);
  }
  for (const Bytecode::Load& load : code->uniforms) {
    if (load.source.view) step.reads.push_back(*load.source.view);
  }
  const Walk walk(out.shape, strides, code->tile_size);
  step.run = [code, out, walk](const RunContext& ctx) {
    const int64_t cost = walk.tile_size() * std::ssize(code->instructions);
    const auto run_tiles = [&](int64_t begin, int64_t end, uint32_t worker) {
      Interpreter interpreter{*code, out, walk, ctx, {*code, ctx, worker, walk.tile_size()}};
      walk.for_each_tile(begin, end, [&](const Walk::Tile& tile) { interpreter.run(tile); });
    };
    parallel_ranges(ctx.threads, walk.tile_count(), cost, run_tiles);
  };
  return step;
}

}  // namespace samewise::onednn
