#include <bit>
#include <cstdlib>
#include <samewise/onnx/stateful.hpp>

#include "run/cache_ports.hpp"
#include "run/padded_stage.hpp"

namespace samewise::onnx {
namespace {

constexpr int64_t first_cache_capacity = 256;

// Its pages take no memory until they are written, so a cache's spare capacity is free.
Tensor untouched_zeros(sw_dtype dtype, const Shape& shape) {
  const auto bytes = static_cast<size_t>(checked_bytes(dtype, shape));
  size_t room = bytes + SW_ALIGNMENT;
  const std::shared_ptr<void> block(std::calloc(room, 1), std::free);
  if (!block)
    throw Error(SW_OUT_OF_MEMORY, fmt::format("no memory for a cache of {} bytes", bytes));
  void* start = block.get();
  return Tensor::wrap(dtype, shape, {}, std::align(SW_ALIGNMENT, bytes, start, room), block);
}

}  // namespace

// One cache, as it is between two calls.
struct HeldCache {
  CachePorts ports;
  CacheShape start;
  Tensor tensor = {};    // Empty before the first call.
  int64_t length = 0;    // Along the growing axis.
  int64_t capacity = 0;  // 0 unless the tensor is padded. Negative if its padding may not be zero.

  bool grows() const { return start.growing_axis >= 0; }

  Shape shape_with(int64_t size) const {
    Shape shape = tensor.shape();
    if (length > 0) shape[start.growing_axis] = size;
    return shape;
  }

  Tensor unpadded() const { return capacity == 0 ? tensor : corner_of(tensor, shape_with(length)); }

  void hold(const Tensor& result) {
    tensor = result;
    length = grows() && start.growing_axis < result.rank() ? result.shape()[start.growing_axis] : 0;
    capacity = 0;
  }

  void reserve(int64_t wanted) {
    if (capacity == wanted) return;
    const Tensor larger = untouched_zeros(tensor.dtype(), shape_with(wanted));
    copy_corner(tensor.plain(), larger, shape_with(length));
    tensor = larger;
    capacity = wanted;
  }
};

class Stateful::State {
 public:
  State(Session session, const StatefulOptions& options)
      : session_(std::move(session)), model_(session_.model_) {
    const std::vector<CachePorts> all = chosen_caches(model_, options);
    for (const auto& [name, size] : options.sizes) {
      const auto has_it = [&](const CachePorts& cache) {
        const auto& shape = model_.inputs()[cache.input].shape;
        return shape && std::ranges::count(*shape, name, &Dimension::name) > 0;
      };
      if (std::ranges::none_of(all, has_it)) invalid("no cache has a dimension \"{}\"", name);
      if (size < 0) invalid("the size of \"{}\" is {}", name, size);
    }
    for (const CachePorts& ports : all)
      caches.push_back({ports, {model_, all, ports, options.sizes}});
    for (size_t i = 0; i < model_.inputs().size(); ++i) {
      if (std::ranges::count(all, i, &CachePorts::input) > 0) continue;
      inputs.push_back(model_.inputs()[i]);
      own_inputs_.push_back(i);
    }
    for (size_t i = 0; i < model_.outputs().size(); ++i) {
      if (model_.outputs()[i].is_sequence()) {
        unsupported("the output \"{}\" is a sequence", model_.outputs()[i].name);
      }
      if (std::ranges::count(all, i, &CachePorts::output) > 0) continue;
      outputs.push_back(model_.outputs()[i]);
      own_outputs_.push_back(i);
    }
  }

  Tensors run(const Stream& stream, const Tensors& given) {
    if (given.size() != inputs.size()) {
      invalid("{}: the model has {} inputs beside its cache, but got {}", model_.label(),
              inputs.size(), given.size());
    }
    Tensors all(model_.inputs().size());
    for (size_t i = 0; i < given.size(); ++i) all[own_inputs_[i]] = given[i];
    const bool can_pad = session_.padded_->can_pad(given);
    InputSizes sizes = can_pad ? input_sizes(model_, all) : InputSizes();
    std::optional<Tensors> results;
    if (can_pad && caches[0].tensor) results = try_in_place(stream, all, sizes);
    if (!results) results = feed_back(stream, all);
    last_sizes_ = std::move(sizes);
    Tensors own;
    for (const size_t output : own_outputs_) own.push_back((*results)[output]);
    return own;
  }

  std::optional<int64_t> length() const {
    const auto first = std::ranges::find_if(caches, &HeldCache::grows);
    return first != caches.end() ? std::optional(first->length) : std::nullopt;
  }

  const std::string& name_of(const HeldCache& cache) const {
    return model_.inputs()[cache.ports.input].name;
  }

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<HeldCache> caches;

 private:
  Tensors feed_back(const Stream& stream, Tensors& all) {
    for (const HeldCache& cache : caches) {
      const sw_dtype dtype = model_.inputs()[cache.ports.input].dtype;
      all[cache.ports.input] =
          cache.tensor ? cache.unpadded() : zeros(dtype, cache.start.for_inputs(all));
    }
    Tensors results = session_.run(stream, all);
    for (HeldCache& cache : caches) cache.hold(results[cache.ports.output]);
    return results;
  }

  // Whether a size, such as a mask's, covers the cache. A wrong guess only costs time.
  bool follows_cache(const InputSize& now, int64_t past) const {
    const auto before = std::ranges::lower_bound(last_sizes_, InputSize{now.input, now.axis, 0});
    if (now.axis == 0 || now.size <= past || before == last_sizes_.end() ||
        before->input != now.input || before->axis != now.axis || before->size >= now.size) {
      return false;
    }
    return past > 0 || now.axis == InputSize::number ||
           model_.inputs()[now.input].name.find("mask") != std::string::npos;
  }

  static bool is_padded_with(const HeldCache& cache, int64_t past) {
    return past > 0 && cache.length == past;
  }

  Padding padding_for(const InputSizes& sizes, int64_t past) const {
    InputSizes covered;
    covered.reserve(sizes.size() + caches.size());
    for (const InputSize& size : sizes) {
      if (follows_cache(size, past)) covered.push_back(size);
    }
    Ints donors(model_.outputs().size(), -1);
    for (const HeldCache& cache : caches) {
      donors[cache.ports.output] = static_cast<int64_t>(cache.ports.input);
      if (!is_padded_with(cache, past)) continue;
      covered.push_back({cache.ports.input, cache.start.growing_axis, past});
    }
    Padding padding = Padding::of(std::move(covered));
    const auto needed = static_cast<uint64_t>(std::max(padding.length, past + 1));
    padding.capacity = std::max(first_cache_capacity, static_cast<int64_t>(std::bit_ceil(needed)));
    padding.donors = std::move(donors);
    padding.keeps_caches = true;
    return padding;
  }

  // Calls that differ only in their length pass or fail together.
  void check_once(const Ints& key, Tensors all) {
    if (key == checked_key_) return;
    for (const HeldCache& cache : caches) {
      all[cache.ports.input] = placeholder(cache.tensor.dtype(), cache.shape_with(cache.length));
    }
    model_.check_inputs(all);
    checked_key_ = key;
  }

  // A cache that is padded must stay so, along the same axis.
  bool keeps_padding(const PaddedStage& stage, int64_t past) const {
    return stage.is_usable() && std::ranges::all_of(caches, [&](const HeldCache& cache) {
             return is_padded_with(cache, past) ? stage.is_in_place(cache.ports.output)
                                                : is_fixed(stage, cache.ports.output);
           });
  }

  static bool is_fixed(const PaddedStage& stage, size_t output) {
    return !any_varies(stage.lengths(output));
  }

  // Nothing if the session has to run the call, which also words its errors.
  std::optional<Tensors> try_in_place(const Stream& stream, Tensors& all, const InputSizes& sizes) {
    try {
      return run_in_place(stream, all, sizes);
    } catch (const Error& error) {
      for (HeldCache& cache : caches) cache.capacity = cache.capacity != 0 ? -1 : 0;
      if (error.status() == SW_CANCELLED) throw;
      return {};
    }
  }

  std::optional<Tensors> run_in_place(const Stream& stream, Tensors& all, const InputSizes& sizes) {
    const int64_t past = length().value_or(0);
    const Padding padding = padding_for(sizes, past);
    for (HeldCache& cache : caches) {
      if (!is_padded_with(cache, past) && cache.capacity != 0) cache.hold(cache.unpadded());
      all[cache.ports.input] = cache.tensor;
    }
    if (!session_.padded_->can_pad(all)) return {};
    const Ints key = padding.key(all);
    check_once(key, all);
    const auto stage = session_.padded_->find_or_make(key, padding, all);
    if (!keeps_padding(*stage, past)) return {};

    Tensors padded = all;
    for (HeldCache& cache : caches) {
      all[cache.ports.input] =
          padded[cache.ports.input] = {};  // So that growing frees each in turn.
      if (is_padded_with(cache, past)) cache.reserve(padding.capacity);
      padded[cache.ports.input] = cache.tensor;
    }
    for (const size_t input : own_inputs_) {
      const Shape shape = padding.padded_shape(input, all[input]);
      if (shape == all[input].shape()) continue;
      padded[input] = Tensor::empty(all[input].dtype(), shape);
      copy_corner(all[input].plain(), padded[input], all[input].shape(), true);
    }
    Tensors results = stage->run(stream, padded, padding.length);
    for (const size_t output : own_outputs_) {
      results[output] = stage->true_part(output, results[output], padding.length);
    }
    for (HeldCache& cache : caches) {
      const size_t output = cache.ports.output;
      if (is_padded_with(cache, past)) {
        cache.length = stage->lengths(output)[cache.start.growing_axis].at(padding.length);
      } else if (!stage->is_in_place(output)) {
        cache.hold(results[output]);
      }
    }
    return results;
  }

  Session session_;
  Model model_;
  std::vector<size_t> own_inputs_;
  std::vector<size_t> own_outputs_;
  InputSizes last_sizes_;
  Ints checked_key_;
};

Stateful::Stateful(Session session, const StatefulOptions& options) {
  const std::string label = session.model_.label();
  state_ = within(label, [&] { return std::make_unique<State>(std::move(session), options); });
}

Stateful::Stateful(Stateful&&) noexcept = default;
Stateful& Stateful::operator=(Stateful&&) noexcept = default;
Stateful::~Stateful() = default;

const std::vector<Port>& Stateful::inputs() const { return state_->inputs; }
const std::vector<Port>& Stateful::outputs() const { return state_->outputs; }
std::optional<int64_t> Stateful::length() const { return state_->length(); }

Tensors Stateful::run(const Stream& stream, const Tensors& inputs) {
  return state_->run(stream, inputs);
}

void Stateful::reset() {
  for (HeldCache& cache : state_->caches) cache = {cache.ports, cache.start};
}

std::map<std::string, Tensor> Stateful::cache() const {
  std::map<std::string, Tensor> copies;
  for (const HeldCache& cache : state_->caches) {
    if (cache.tensor)
      copies[state_->name_of(cache)] = corner_of(cache.tensor, cache.shape_with(cache.length));
  }
  return copies;
}

}  // namespace samewise::onnx
