#include "dnnl/device_state.hpp"

#include <atomic>
#include <cfloat>
#include <cmath>

namespace samewise::onednn {
namespace {

// Multiplies each of `scale.size()` equal runs by its factor. Fails if a product is not finite,
// or if a normal weight becomes subnormal: with a large input, either would change the result.
bool scale_channels(std::span<float> weights, const std::vector<double>& scale, uint64_t threads) {
  const int64_t length = std::ssize(weights) / std::ssize(scale);
  std::atomic<bool> safe = true;
  parallel_ranges(threads, std::ssize(scale), length, [&](int64_t begin, int64_t end, uint32_t) {
    for (int64_t channel = begin; channel < end; ++channel) {
      float* run = weights.data() + channel * length;
      const double factor = scale[channel];
      const float least = factor == 0 ? 0 : FLT_MIN;
      int unsafe = 0;
#pragma omp simd reduction(| : unsafe)
      for (int64_t i = 0; i < length; ++i) {
        const auto product = static_cast<float>(run[i] * factor);
        unsafe |= int{!(std::abs(product) <= FLT_MAX)} |
                  (int{std::abs(product) < least} & int{std::abs(run[i]) >= FLT_MIN});
        run[i] = product;
      }
      if (unsafe != 0) safe = false;
    }
  });
  return safe;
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

SharedWeights DeviceState::insert(WeightSource source, const Desc& from, const void* elements,
                                  const Desc& to) {
  PackedWeights weights{std::move(source), to, arena_.allocate(to.get_size())};
  dnnl::memory plain(from, engine, const_cast<void*>(elements));
  dnnl::memory packed(to, engine, weights.elements.get());
  dnnl::stream stream(engine);
  dnnl::reorder(plain, packed).execute(stream, plain, packed);
  stream.wait();
  return keep(std::move(weights), to.get_size());
}

SharedWeights DeviceState::keep(PackedWeights weights, size_t size) {
  auto kept = std::make_shared<const PackedWeights>(std::move(weights));
  sweeper_.sweep(weights_);
  weights_.emplace(kept->source.constant_id, kept);
  sdk::log(SW_LOG_DEBUG, "onednn: packed " + std::to_string(size) + " bytes of weights");
  return kept;
}

SharedWeights DeviceState::share(WeightSource source, const Desc& desc, size_t size,
                                 const Packer& packer) {
  const std::lock_guard lock(mutex_);
  if (SharedWeights known = find(source, desc)) return known;
  PackedWeights weights{std::move(source), desc, arena_.allocate(size)};
  return packer(weights.elements.get()) ? keep(std::move(weights), size) : nullptr;
}

SharedWeights DeviceState::pack(const Plan& plan, const View& view, const Ints& order,
                                const std::vector<double>& scale, const Desc& desc) {
  WeightSource source(plan, view, scale);
  const std::lock_guard lock(mutex_);
  if (SharedWeights known = find(source, desc)) return known;

  View plain = view;
  if (view.dtype == SW_F32 && scale.empty() && view.is_dense(view.order())) {
    plain.strides = strides_in_order(view.shape, view.order());
    const sdk::ConstantData data(*plan.constants.source(view));
    return insert(std::move(source), desc_of(plain), data.get<float>() + view.offset, desc);
  }
  plain.strides = strides_in_order(view.shape, order);
  AlignedMemory staging;
  const std::span elements(reinterpret_cast<float*>(staging.reserve(view.count() * sizeof(float))),
                           view.count());
  plan.read_constant(view, order, elements.data());
  if (!scale.empty() && !scale_channels(elements, scale, plan.threads)) return nullptr;
  return insert(std::move(source), desc_of(plain), elements.data(), desc);
}

SharedWeights DeviceState::held(const WeightSource& source) {
  const std::lock_guard lock(mutex_);
  return find(source, {});
}

SharedWeights DeviceState::repack(const PackedWeights& weights, const Desc& desc) {
  const std::lock_guard lock(mutex_);
  if (SharedWeights known = find(weights.source, desc)) return known;
  return insert(weights.source, weights.desc, weights.elements.get(), desc);
}

}  // namespace samewise::onednn
