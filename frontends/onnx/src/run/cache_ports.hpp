// Which inputs of a model are caches, which outputs replace them, and how they start.
#pragma once

#include <samewise/onnx/stateful.hpp>

namespace samewise::onnx {

// Indices into the model's lists.
struct CachePorts {
  size_t input;
  size_t output;
};

// Such as "past_key_values.0.key" with "present.0.key". In the order of the inputs.
std::vector<CachePorts> caches_by_usual_names(const Model& model);
// Those that the options give, or else the usual ones. Throws if there are none, or one is wrong.
std::vector<CachePorts> chosen_caches(const Model& model, const StatefulOptions& options);

// How the shape of a cache is found before the first call.
struct CacheShape {
  struct Size {
    int64_t fixed = 0;
    // Unless it is negative, the size is that of an axis of this input instead.
    int64_t input = -1;
    int64_t axis = 0;
  };

  std::vector<Size> sizes;
  int64_t growing_axis = -1;  // If it has one, it starts empty.
  // The GroupQueryAttention that has it as a past, if it grows.
  const Node* grouped_attention = nullptr;

  // Throws if a size is open, and nothing says what it is.
  CacheShape(const Model& model, const std::vector<CachePorts>& all, const CachePorts& own,
             const std::map<std::string, int64_t>& given);
  // `inputs` are all of the model's. They are not checked yet, and the caches are missing.
  Shape for_inputs(const Tensors& inputs) const;
  // Whether an output of that shape has the rank, and each size that was declared or given.
  bool allows(const Shape& next) const;
  // Whether an output is empty along an axis that does not grow. The cached branch of a merged
  // encoder-decoder gives such a one to say that the encoder's cache stays.
  bool is_placeholder(const Shape& next, const Shape& last) const;
};

}  // namespace samewise::onnx
