#include "dnnl/device_state.hpp"

#include <atomic>

namespace samewise::onednn {
namespace {

// Multiplies each of `scale.size()` equal runs by its factor. Fails as `scale_weight` does.
bool scale_channels(std::span<float> weights, const std::vector<double>& scale, uint64_t threads) {
  const int64_t length = std::ssize(weights) / std::ssize(scale);
  std::atomic<bool> safe = true;
  parallel_ranges(threads, std::ssize(scale), length, [&](int64_t begin, int64_t end, uint32_t) {
    for (int64_t channel = begin; channel < end; ++channel) {
      float* run = weights.data() + channel * length;
      const double factor = scale[channel];
      int unsafe = 0;
#pragma omp simd reduction(| : unsafe)
      for (int64_t i = 0; i < length; ++i) unsafe |= scale_weight(run[i], factor);
      if (unsafe != 0) safe = false;
    }
  });
  return safe;
}

void reorder(const dnnl::engine& engine, const Desc& from, const void* source, const Desc& to,
             void* target) {
  dnnl::memory plain(from, engine, const_cast<void*>(source));
  dnnl::memory packed(to, engine, target);
  dnnl::stream stream(engine);
  dnnl::reorder(plain, packed).execute(stream, plain, packed);
  stream.wait();
}

}  // namespace

WeightSource::WeightSource(const Plan& plan, const View& of, std::vector<double> scale, Form form)
    : constant_id(sdk::constant_id(*plan.constants.source(of))),
      view(of),
      scale(std::move(scale)),
      form(form) {
  view.buffer = -1;
}

SharedWeights DeviceState::find(const WeightSource& source, const Desc& desc) const {
  for (auto [entry, end] = weights_.equal_range(source.constant_id); entry != end; ++entry) {
    SharedWeights weights = entry->second.lock();
    if (weights && weights->source == source && (desc.is_zero() || weights->desc == desc))
      return weights;
  }
  return nullptr;
}

SharedWeights DeviceState::share(WeightSource source, const Desc& desc, size_t size,
                                 const Packer& packer) {
  const std::lock_guard lock(mutex_);
  if (SharedWeights known = find(source, desc)) return known;
  PackedWeights weights{std::move(source), desc, arena_.allocate(size)};
  if (!packer(weights.elements.get())) return nullptr;
  auto kept = std::make_shared<const PackedWeights>(std::move(weights));
  sweeper_.sweep(weights_);
  weights_.emplace(kept->source.constant_id, kept);
  sdk::log(SW_LOG_DEBUG, "onednn: packed " + std::to_string(size) + " bytes of weights");
  return kept;
}

SharedWeights DeviceState::pack(const Plan& plan, const View& view, const Ints& order,
                                const std::vector<double>& scale, const Desc& desc) {
  return share({plan, view, scale}, desc, desc.get_size(), [&](std::byte* memory) {
    const bool reads_in_place =
        view.dtype == SW_F32 && scale.empty() && view.is_dense(view.order());
    View plain = view;
    plain.strides = strides_in_order(view.shape, reads_in_place ? view.order() : order);
    if (reads_in_place) {
      const sdk::ConstantData data(*plan.constants.source(view));
      reorder(engine, desc_of(plain), data.get<float>() + view.offset, desc, memory);
      return true;
    }
    AlignedMemory staging;
    auto* elements = reinterpret_cast<float*>(staging.reserve(view.count() * sizeof(float)));
    plan.read_constant(view, order, elements);
    if (!scale.empty() && !scale_channels({elements, elements + view.count()}, scale, plan.threads))
      return false;
    reorder(engine, desc_of(plain), elements, desc, memory);
    return true;
  });
}

SharedWeights DeviceState::held(const WeightSource& source) {
  const std::lock_guard lock(mutex_);
  return find(source, {});
}

SharedWeights DeviceState::repack(const PackedWeights& weights, const Desc& desc) {
  return share(weights.source, desc, desc.get_size(), [&](std::byte* memory) {
    reorder(engine, weights.desc, weights.elements.get(), desc, memory);
    return true;
  });
}

}  // namespace samewise::onednn
