#include <bit>
#include <samewise/onnx/stateful.hpp>

#include "run/held_cache.hpp"
#include "run/padded_stage.hpp"

namespace samewise::onnx {
namespace {

constexpr int64_t first_cache_capacity = 256;

bool is_on_device(const Tensor& x) { return x && x.view().device != nullptr; }

// To the host, if the device is empty.
void move_input(const Stream& stream, Tensor& x, const Device& device) {
  if (x.view().device == device.get()) return;
  stream.wait();
  x = x.copy(device);
}

// A run only waits for its copies to the host, and another stream may read the cache next.
void finish(const Stream& stream, const Tensors& results) {
  if (std::ranges::any_of(results, is_on_device)) stream.wait();
}

}  // namespace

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
    const bool can_pad = std::ranges::all_of(given, &Tensor::operator bool);
    for (const size_t input : own_inputs_) {
      if (can_pad && model_.decides_shapes(input)) move_input(stream, all[input], {});
    }
    InputSizes sizes = can_pad ? input_sizes(model_, all) : InputSizes();
    std::optional<Tensors> results;
    std::string refusal = "the first call starts the cache";
    if (can_pad && caches[0].tensor) results = try_in_place(stream, all, sizes, refusal);
    if (!results) {
      results = feed_back(stream, all);
      last_padding_ = {};
      last_refusal_ = std::move(refusal);
    }
    last_sizes_ = std::move(sizes);
    Tensors own;
    for (const size_t output : own_outputs_) own.push_back((*results)[output]);
    return own;
  }

  std::optional<int64_t> length() const {
    const auto first = std::ranges::find_if(caches, &HeldCache::grows);
    return first != caches.end() ? std::optional(first->length) : std::nullopt;
  }

  std::string explain_padding() const {
    return last_padding_ ? "in place, and padded: " + last_padding_->text(model_)
                         : "not in place: " + last_refusal_;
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
    const bool may_overwrite = std::ranges::any_of(caches, [](const HeldCache& cache) {
      return cache.start.grouped_attention != nullptr && cache.length > 0;
    });
    Tensors results;
    Stages stages;
    session_.run(stream, all, results, may_overwrite ? &stages : nullptr);
    finish(stream, results);
    for (const HeldCache& cache : caches) {
      const Tensor& last = all[cache.ports.input];
      Tensor& next = results[cache.ports.output];
      if (cache.start.is_placeholder(next.shape(), last.shape())) next = last;
      if (cache.start.allows(next.shape())) continue;
      invalid(
          "{}: the cache \"{}\" has a fixed size, but this call would change it from {} to {}\n"
          "  Either it is full, or it is a cache that grows, and must be given no size.",
          model_.label(), name_of(cache), list_text(last.shape()), list_text(next.shape()));
    }
    for (const auto& stage : stages) {
      for (const CacheWrite& write : stage->cache_writes()) check_growth(write);
    }
    for (HeldCache& cache : caches) cache.hold(results[cache.ports.output]);
    return results;
  }

  // A GroupQueryAttention writes the new tokens before its total, over whatever is there.
  // The node's own output counts, since a window may be cut from it.
  void check_growth(const CacheWrite& write) const {
    for (const HeldCache& cache : caches) {
      const int64_t needed = cache.length + write.tokens;
      if (cache.start.grouped_attention != write.node || write.entries >= needed) continue;
      invalid(
          "{}: this call would overwrite the cache \"{}\", which holds {} entries\n"
          "  The mask, or the total length, must cover those and the {} new: {} in all.",
          model_.label(), name_of(cache), cache.length, write.tokens, needed);
    }
  }

  static bool is_padded_with(const HeldCache& cache, int64_t past) {
    return past > 0 && cache.length == past;
  }

  Padding padding_for(const InputSizes& sizes, int64_t past) const {
    const std::vector<InputSizes> own = sizes_by_length(model_, last_sizes_, sizes, past);
    InputSizes covered = own.empty() ? InputSizes() : own[0];
    Ints donors(model_.outputs().size(), -1);
    for (const HeldCache& cache : caches) {
      donors[cache.ports.output] = static_cast<int64_t>(cache.ports.input);
      if (!is_padded_with(cache, past)) continue;
      covered.push_back({cache.ports.input, cache.start.growing_axis, past});
    }
    OpenLength open = OpenLength::of(std::move(covered));
    const auto needed = static_cast<uint64_t>(std::max(open.length, past + 1));
    open.capacity = std::max(first_cache_capacity, static_cast<int64_t>(std::bit_ceil(needed)));
    return {{std::move(open)}, std::move(donors), true};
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
                                                : can_stay_unpadded(cache, stage);
           });
  }

  // What `feed_back` might refuse is left to it, before anything is written.
  static bool can_stay_unpadded(const HeldCache& cache, const PaddedStage& stage) {
    const Affines& lengths = stage.lengths(cache.ports.output);
    if (any_varies(lengths) || cache.start.grouped_attention != nullptr) return false;
    Shape next;
    for (const Affine& length : lengths) next.push_back(length.offset);
    return cache.start.allows(next) || cache.start.is_placeholder(next, cache.tensor.shape());
  }

  // Nothing if the session has to run the call, which also words its errors.
  std::optional<Tensors> try_in_place(const Stream& stream, Tensors& all, const InputSizes& sizes,
                                      std::string& refusal) {
    try {
      return run_in_place(stream, all, sizes, refusal);
    } catch (const Error& error) {
      for (HeldCache& cache : caches) {
        if (cache.is_padded()) cache.tail = HeldCache::Tail::unknown;
      }
      if (error.status() == SW_CANCELLED) throw;
      refusal = "at the padded sizes, " + std::string(error.message());
      return {};
    }
  }

  std::optional<Tensors> run_in_place(const Stream& stream, Tensors& all, const InputSizes& sizes,
                                      std::string& refusal) {
    const int64_t past = length().value_or(0);
    Padding padding = padding_for(sizes, past);
    for (HeldCache& cache : caches) {
      if (!is_padded_with(cache, past) && cache.is_padded()) cache.hold(cache.unpadded());
      all[cache.ports.input] = cache.tensor;
    }
    const Ints key = padding.key(all);
    check_once(key, all);
    const auto stage = session_.padded_->find_or_make(key, padding, all);
    if (!keeps_padding(*stage, past)) {
      refusal =
          stage->is_usable() ? "the model does more to a cache than add entries" : stage->refusal();
      return {};
    }

    for (HeldCache& cache : caches) {
      all[cache.ports.input] = {};  // So that growing frees each in turn.
      if (is_padded_with(cache, past)) cache.reserve(padding.lengths[0].capacity);
      cache.move_to(stage->device_of(cache.ports.input));
      all[cache.ports.input] = cache.tensor;
    }
    for (const size_t input : own_inputs_) move_input(stream, all[input], stage->device_of(input));
    const Ints lengths = padding.each(&OpenLength::length);
    Tensors buffers;
    Tensors results = stage->run(stream, padded_copies(padding, all, buffers), lengths);
    finish(stream, results);
    for (const size_t output : own_outputs_) {
      results[output] = stage->true_part(output, results[output], lengths);
    }
    for (HeldCache& cache : caches) {
      const size_t output = cache.ports.output;
      if (is_padded_with(cache, past)) {
        cache.length = stage->lengths(output)[cache.start.growing_axis].at(lengths);
      } else if (!stage->is_in_place(output) &&
                 !cache.start.is_placeholder(results[output].shape(), cache.tensor.shape())) {
        cache.hold(results[output]);
      }
    }
    last_padding_ = std::move(padding);
    return results;
  }

  Session session_;
  Model model_;
  std::vector<size_t> own_inputs_;
  std::vector<size_t> own_outputs_;
  InputSizes last_sizes_;
  Ints checked_key_;
  std::optional<Padding> last_padding_;
  std::string last_refusal_ = "there was no call yet";
};

Stateful::Stateful(Session session, const StatefulOptions& options) {
  const std::string label = session.model_.label();
  state_ = within(label, [&] { return std::make_unique<State>(std::move(session), options); });
}

Stateful::Stateful(const Stateful& other) : state_(std::make_unique<State>(*other.state_)) {
  for (HeldCache& cache : state_->caches) cache.unshare();
}

Stateful& Stateful::operator=(const Stateful& other) {
  if (this != &other) *this = Stateful(other);
  return *this;
}

Stateful::Stateful(Stateful&&) noexcept = default;
Stateful& Stateful::operator=(Stateful&&) noexcept = default;
Stateful::~Stateful() = default;

const std::vector<Port>& Stateful::inputs() const { return state_->inputs; }
const std::vector<Port>& Stateful::outputs() const { return state_->outputs; }
std::optional<int64_t> Stateful::length() const { return state_->length(); }
std::string Stateful::explain_padding() const { return state_->explain_padding(); }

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
