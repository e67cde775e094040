// What the programs of one device share: oneDNN's engine, and the packed weights.
#pragma once

#include <omp.h>

#include <cfloat>
#include <cmath>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "dnnl/float_state.hpp"
#include "dnnl/memory.hpp"
#include "plan/plan.hpp"

namespace samewise::onednn {

using Desc = dnnl::memory::desc;

inline dnnl::memory::dims dims_of(const Ints& list) { return {list.begin(), list.end()}; }

// Of a dense f32 view.
inline Desc desc_of(const View& view) {
  return {dims_of(view.shape), dnnl::memory::data_type::f32, dims_of(view.strides)};
}

// oneDNN fixes a primitive's thread count when it is made, from the calling thread's OpenMP limit.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) : found_(omp_get_max_threads()) {
    omp_set_num_threads(threads);
  }
  ~ThreadLimit() { omp_set_num_threads(found_); }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int found_;
};

// Drops the entries of a map whose objects are gone, in amortised constant time.
class ExpiredEntrySweeper {
 public:
  template <class Map>
  void sweep(Map& map) {
    if (map.size() < next_) return;
    std::erase_if(map, [](const auto& entry) { return entry.second.expired(); });
    next_ = 2 * map.size() + 16;
  }

 private:
  size_t next_ = 0;
};

// Multiplies a weight by the factor. Gives 1 if the product is not finite, or if a normal weight
// becomes subnormal: with a large input, either would change the result.
inline int scale_weight(float& weight, double factor) {
  const int was_normal = int{std::abs(weight) >= FLT_MIN} & int{factor != 0};
  weight = static_cast<float>(weight * factor);
  return int{!(std::abs(weight) <= FLT_MAX)} | (int{std::abs(weight) < FLT_MIN} & was_normal);
}

// What decides the values of packed weights.
struct WeightSource {
  // oneDNN can read only those that a Desc describes.
  enum class Form {
    described,
    floats,
    pairs,
    quads,
    trimmed_quads,
    trimmed_octets,
    bf16,
    winograd_2,
    winograd,
    codes,
    scales,
    bf16_scales,
    zero_points
  };

  WeightSource(const Plan& plan, const View& of, std::vector<double> scale,
               Form form = Form::described);

  uint64_t constant_id;
  View view;                  // Of that constant; its `buffer` means nothing.
  std::vector<double> scale;  // One factor for each output channel, or none. Integers' zero points.
  Form form;

  bool operator==(const WeightSource&) const = default;
};

struct PackedWeights {
  WeightSource source;
  Desc desc;
  std::shared_ptr<std::byte> elements;
};
using SharedWeights = std::shared_ptr<const PackedWeights>;

// The option "products": what runs a matmul or convolution that both oneDNN and gemm/ could.
enum class GemmChoice {
  library,
  own,
  own_bf16,  // Under SW_ALLOW_BF16 they all take the bf16 form, even if that must be emulated.
};

// Any thread may call it.
class DeviceState {
 public:
  // Packs into the memory that it is given, or fails.
  using Packer = std::function<bool(std::byte*)>;

  explicit DeviceState(GemmChoice products) : products(products) {}

  // Those weights in that layout, of that many bytes, if they are cached or `packer` succeeds.
  SharedWeights share(WeightSource source, const Desc& desc, size_t size, const Packer& packer);
  // A constant view times `scale`, as f32 in the layout `desc`. In `order` the output channels
  // come first. Null if a product leaves the range of f32: that would change results.
  SharedWeights pack(const Plan& plan, const View& view, const Ints& order,
                     const std::vector<double>& scale, const Desc& desc);
  // Those weights in any layout, if some program holds them.
  SharedWeights held(const WeightSource& source);
  SharedWeights repack(const PackedWeights& weights, const Desc& desc);

  const dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  const bool can_detect_nan = invalid_flag_works();
  const GemmChoice products;
  const bool prefers_own = products != GemmChoice::library;

 private:
  // An empty `desc` matches any layout.
  SharedWeights find(const WeightSource& source, const Desc& desc) const;

  std::mutex mutex_;
  std::unordered_multimap<uint64_t, std::weak_ptr<const PackedWeights>> weights_;  // By constant.
  ExpiredEntrySweeper sweeper_;
  WeightArena arena_;
};

}  // namespace samewise::onednn
