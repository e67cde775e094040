// ResNet-50, with torchvision's names, so that its checkpoints load.
#pragma once

#include <samewise/nn.hpp>

namespace example {

struct ResNet50 {
  using Scope = samewise::nn::Scope;
  using Value = samewise::Value;

  int64_t width = 64;
  int64_t outputs = 1000;

  Value operator()(const Scope& net, const Value& images) const {
    Value x = relu(normalised(net / "conv1", net / "bn1", images, width, 7, 2));
    x = samewise::nn::max_pool(x, 3, {.stride = 2, .padding = 1});
    constexpr int64_t depths[] = {3, 4, 6, 3};
    for (int64_t stage = 0; stage < 4; ++stage) {
      const Scope layer = net / ("layer" + std::to_string(stage + 1));
      for (int64_t block = 0; block < depths[stage]; ++block) {
        x = bottleneck(layer / block, x, width << stage, stage > 0 && block == 0 ? 2 : 1);
      }
    }
    return dense(net / "fc", mean(x, {2, 3}), outputs);
  }

  static Value bottleneck(const Scope& block, Value x, int64_t filters, int64_t stride) {
    Value y = relu(normalised(block / "conv1", block / "bn1", x, filters, 1, 1));
    y = relu(normalised(block / "conv2", block / "bn2", y, filters, 3, stride));
    // A small last scale starts each block near the identity, which keeps the first steps stable.
    y = normalised(block / "conv3", block / "bn3", y, 4 * filters, 1, 1, 0.1);
    if (x.shape() != y.shape()) {
      const Scope shortcut = block / "downsample";
      x = normalised(shortcut / 0, shortcut / 1, x, 4 * filters, 1, stride);
    }
    return relu(y + x);
  }

  static Value normalised(const Scope& kernel, const Scope& norm, const Value& x, int64_t filters,
                          int64_t size, int64_t stride, double scale = 1) {
    const Value y = conv(kernel, x, filters, size,
                         {.stride = stride,
                          .padding = size / 2,
                          .bias = false,
                          .init = samewise::nn::init::he_uniform()});
    return batch_norm(norm, y, {.initial_scale = scale});
  }
};

}  // namespace example
