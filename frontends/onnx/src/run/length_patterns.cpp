#include "run/length_patterns.hpp"

#include <bit>
#include <cmath>

namespace samewise::onnx {
namespace {

constexpr size_t most_exact_calls = 256;
// A pattern must link a call to this many earlier ones.
constexpr int64_t calls_for_a_pattern = 2;
// With more, few calls would meet their capacities again.
constexpr size_t most_open_lengths = 2;
// A compilation takes about as long as reading 2,000 more entries of a cache.
constexpr int64_t cache_step = 64;
// Any other step may be this large even for a short length.
constexpr int64_t short_step = 8;
// The masks add about this share to a run, so a cheaper compilation is not worth avoiding.
constexpr double cost_of_masks = 0.04;
// The count of calls that capacities have to pay for themselves in.
constexpr double planned_calls = 128;

// That size of another call, or null.
const InputSize* size_like(const InputSize& entry, const InputSizes& sizes) {
  const auto found = std::ranges::lower_bound(sizes, InputSize{entry.input, entry.axis, 0});
  const bool is_there =
      found != sizes.end() && found->input == entry.input && found->axis == entry.axis;
  return is_there ? &*found : nullptr;
}

// A mask covers the cache and more. Of a cache that does not grow, only the name tells.
bool follows_cache(const Model& model, const InputSize& entry, int64_t past) {
  if (entry.axis == InputSize::number) return true;
  return entry.axis > 0 &&
         (past > 0 ? entry.size >= past
                   : model.inputs()[entry.input].name.find("mask") != std::string::npos);
}

// Without capacities. Nothing unless the sizes have those offsets.
std::optional<Padding> padding_like(const std::vector<InputSizes>& offsets,
                                    const InputSizes& sizes) {
  Padding padding;
  for (const InputSizes& own : offsets) {
    InputSizes covered;
    for (const InputSize& entry : own) {
      const InputSize* found = size_like(entry, sizes);
      if (found != nullptr && found->size > 0) covered.push_back(*found);
    }
    if (padding.lengths.emplace_back(OpenLength::of(covered)).offsets != own) return {};
  }
  return padding;
}

double padded_elements(const Padding& padding, const Tensors& inputs) {
  double total = 0;
  for (const OpenLength& open : padding.lengths) {
    for (const InputSize& entry : open.offsets) {
      if (entry.axis != InputSize::number)
        total += static_cast<double>(inputs[entry.input].count());
    }
  }
  return total;
}

int64_t eighth_of(int64_t length) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length)) / 8);
}

// Over the planned calls, lengths that spread as widely as they are long compile once for each
// step, and each call wastes half a step. This is the power of 2 at which the sum is about least.
int64_t step_for(int64_t length, double compile, double run) {
  const auto entries = static_cast<double>(length);
  const double compiles_for_each_call = std::max(entries / planned_calls, 1.0);
  const double best =
      std::sqrt(2 * compile * compiles_for_each_call * entries / std::max(run, 1.0));
  const auto most = static_cast<double>(std::max(short_step, eighth_of(length)));
  return static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp(1.5 * best, 1.0, most))));
}

}  // namespace

std::vector<InputSizes> sizes_by_length(const Model& model, const InputSizes& before,
                                        const InputSizes& now, std::optional<int64_t> past) {
  std::map<int64_t, InputSizes> by_change;
  for (const InputSize& entry : now) {
    const InputSize* earlier = size_like(entry, before);
    if (earlier == nullptr || earlier->size == entry.size) continue;
    // A first axis is taken for the batch, which models merge with the length.
    if (entry.axis == 0 && !past) return {};
    if (past && !follows_cache(model, entry, *past)) continue;
    by_change[past ? 0 : entry.size - earlier->size].push_back(entry);
  }
  std::vector<InputSizes> lengths;
  for (auto& [change, sizes] : by_change) lengths.push_back(std::move(sizes));
  std::ranges::sort(lengths);
  return lengths;
}

// The length of a cache that the user's loop feeds back, if it changed and is not empty.
std::optional<int64_t> LengthPatterns::changed_past(const InputSizes& before,
                                                    const InputSizes& now) const {
  for (const InputSize& entry : now) {
    const InputSize* earlier = size_like(entry, before);
    if (entry.axis > 0 && entry.size > 0 && earlier != nullptr && earlier->size != entry.size &&
        std::ranges::count(caches_, entry.input, &CachePorts::input) > 0) {
      return entry.size;
    }
  }
  return {};
}

void LengthPatterns::note(const Tensors& inputs, const GraphCost& cost,
                          const std::function<bool(const Padding&)>& can_trace) {
  const InputSizes sizes = input_sizes(model_, inputs);
  const auto fits = [&](const Pattern& known) { return !!padding_like(known.offsets, sizes); };
  const std::lock_guard lock(mutex_);
  if (exact_.size() == most_exact_calls || std::ranges::count(exact_, sizes) > 0 ||
      std::ranges::any_of(patterns_, fits)) {
    return;
  }
  if (exact_.size() == 1) caches_ = caches_by_usual_names(model_);
  exact_.push_back(sizes);
  std::map<Offsets, int64_t> votes;
  for (const InputSizes& earlier : exact_) {
    Offsets offsets = sizes_by_length(model_, earlier, sizes, changed_past(earlier, sizes));
    if (offsets.empty() || offsets.size() > most_open_lengths) continue;
    for (InputSizes& own : offsets) own = OpenLength::of(std::move(own)).offsets;
    if (++votes[offsets] == calls_for_a_pattern) learn(offsets, sizes, inputs, cost, can_trace);
  }
}

void LengthPatterns::learn(const Offsets& offsets, const InputSizes& sizes, const Tensors& inputs,
                           const GraphCost& cost,
                           const std::function<bool(const Padding&)>& can_trace) {
  const std::optional<Padding> padding = padding_like(offsets, sizes);
  if (!padding || !tried_.insert(offsets).second) return;
  Pattern pattern{offsets, cost, padded_elements(*padding, inputs)};
  // Two lengths fit most calls, and would hide a single one that the model can be traced with.
  if (offsets.size() > 1) {
    const PaddingChoice choice = with_capacities(*padding, pattern, inputs);
    if (choice.padding && !can_trace(*choice.padding)) return;
  }
  patterns_.push_back(std::move(pattern));
  has_patterns_ = true;
}

PaddingChoice LengthPatterns::with_capacities(Padding padding, const Pattern& pattern,
                                              const Tensors& inputs) const {
  padding.donors.assign(model_.outputs().size(), -1);
  for (const CachePorts& cache : caches_) {
    if (padding.covers(cache.input))
      padding.donors[cache.output] = static_cast<int64_t>(cache.input);
  }
  const bool has_cache = padding.has_cache();
  if (!has_cache && pattern.elements == 0) return {{}, "no input has the length as a size"};
  const double compile = pattern.cost.compile;
  const double run =
      pattern.cost.run * padded_elements(padding, inputs) / std::max(pattern.elements, 1.0);
  bool is_worthwhile = false;
  for (OpenLength& open : padding.lengths) {
    // A cache needs room for the next token.
    const int64_t needed = open.length + (has_cache ? 1 : 0);
    // The counts of capacities multiply, so two lengths take longer steps.
    const int64_t step = has_cache ? std::max(cache_step, eighth_of(needed))
                                   : step_for(needed, compile, run) * std::ssize(padding.lengths);
    open.capacity = (needed + step - 1) / step * step;
    is_worthwhile = is_worthwhile || step > 1;
  }
  if (!has_cache && (!is_worthwhile || compile < cost_of_masks * run)) {
    return {{}, "to compile costs less than to pad a run of this size"};
  }
  return {std::move(padding)};
}

PaddingChoice LengthPatterns::choose(const Tensors& inputs) const {
  const InputSizes sizes = input_sizes(model_, inputs);
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(exact_, sizes) > 0) {
    return {{}, "these shapes came before a length was known, and keep their trace"};
  }
  for (const Pattern& pattern : patterns_) {
    if (std::optional<Padding> padding = padding_like(pattern.offsets, sizes)) {
      return with_capacities(std::move(*padding), pattern, inputs);
    }
  }
  return {{},
          "no length is known; that takes three calls of one batch size, with no cut in the model"};
}

}  // namespace samewise::onnx
