#include "run/length_patterns.hpp"

#include <bit>

#include "run/cache_ports.hpp"

namespace samewise::onnx {
namespace {

constexpr size_t most_exact_calls = 256;
// A pattern must link a call to this many earlier ones.
constexpr int64_t calls_for_a_pattern = 2;
// A compilation takes about as long as 30 more tokens do, or as reading 2,000 more of a cache.
constexpr int64_t token_step = 8;
constexpr int64_t cache_step = 64;
// About how many floats of an input are as much work as a token.
constexpr int64_t floats_in_a_token = 1024;

// The sizes that differ, if they all do so by the same count. A first axis is taken for the batch,
// each entry of which is too much work to waste.
InputSizes changed_together(const InputSizes& before, const InputSizes& now) {
  if (before.size() != now.size()) return {};
  InputSizes changed;
  int64_t change = 0;
  for (size_t i = 0; i < now.size(); ++i) {
    if (before[i].input != now[i].input || before[i].axis != now[i].axis) return {};
    const int64_t own = now[i].size - before[i].size;
    if (own == 0) continue;
    if (now[i].axis == 0 || (change != 0 && own != change)) return {};
    change = own;
    changed.push_back(now[i]);
  }
  return Padding::of(changed).offsets;
}

// So that padding adds less work than `token_step` tokens are.
int64_t step_for(const Padding& padding, const Tensors& inputs) {
  int64_t tokens = 0;  // In one entry of a padded axis.
  for (const InputSize& entry : padding.offsets) {
    if (entry.axis == InputSize::number) continue;
    const Tensor& x = inputs[entry.input];
    const int64_t elements = x.count() / x.view().shape[entry.axis];
    tokens = std::max(
        {tokens, x.view().shape[0], is_float(x.dtype()) ? elements / floats_in_a_token : elements});
  }
  return tokens == 0 ? 1 : std::max<int64_t>(token_step / tokens, 1);
}

}  // namespace

std::optional<Padding> LengthPatterns::match(const InputSizes& sizes) const {
  for (const InputSizes& pattern : patterns_) {
    InputSizes covered;
    for (const InputSize& entry : pattern) {
      const auto found = std::ranges::lower_bound(sizes, InputSize{entry.input, entry.axis, 0});
      if (found != sizes.end() && found->input == entry.input && found->axis == entry.axis &&
          found->size > 0) {
        covered.push_back(*found);
      }
    }
    if (Padding padding = Padding::of(covered); padding.offsets == pattern) return padding;
  }
  return {};
}

void LengthPatterns::note(const Tensors& inputs) {
  const InputSizes sizes = input_sizes(model_, inputs);
  const std::lock_guard lock(mutex_);
  if (exact_.size() == most_exact_calls || std::ranges::count(exact_, sizes) > 0 || match(sizes)) {
    return;
  }
  std::map<InputSizes, int64_t> votes;
  for (const InputSizes& earlier : exact_) {
    const InputSizes pattern = changed_together(earlier, sizes);
    if (!pattern.empty() && ++votes[pattern] == calls_for_a_pattern) patterns_.push_back(pattern);
  }
  exact_.push_back(sizes);
  if (patterns_.empty() || has_patterns_) return;
  cache_inputs_.assign(model_.outputs().size(), -1);
  for (const CachePorts& cache : caches_by_usual_names(model_)) {
    cache_inputs_[cache.output] = static_cast<int64_t>(cache.input);
  }
  has_patterns_ = true;
}

std::optional<Padding> LengthPatterns::padding_for(const Tensors& inputs) const {
  const InputSizes sizes = input_sizes(model_, inputs);
  const std::lock_guard lock(mutex_);
  std::optional<Padding> padding = match(sizes);
  if (!padding || std::ranges::count(exact_, sizes) > 0) return {};
  bool pads_cache = false;
  for (const int64_t input : cache_inputs_) {
    const bool is_padded =
        input >= 0 &&
        std::ranges::count(padding->offsets, static_cast<size_t>(input), &InputSize::input) > 0;
    padding->donors.push_back(is_padded ? input : -1);
    pads_cache = pads_cache || is_padded;
  }
  // A cache needs room for the next token.
  const int64_t needed = padding->length + (pads_cache ? 1 : 0);
  const auto eighth = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(needed)) / 8);
  const int64_t step = pads_cache ? std::max(cache_step, eighth) : step_for(*padding, inputs);
  if (step == 1) return {};
  padding->capacity = (needed + step - 1) / step * step;
  return padding;
}

}  // namespace samewise::onnx
