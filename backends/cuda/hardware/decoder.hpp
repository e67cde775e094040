// A decoder with random weights, in the nodes that onnxruntime-genai's builder writes.
#pragma once

#include <samewise/onnx/stateful.hpp>

namespace samewise::decoding {

// By default, those of SmolLM2-135M.
struct DecoderSizes {
  int64_t layers = 30, query_heads = 9, cache_heads = 3, head_size = 64;
  int64_t inner = 1536, vocabulary = 49152;
  bool is_packed = false;  // In blocks of 32 codes of 4 bits.
};

onnx::Model decoder_of(const DecoderSizes& sizes);

// Feeds that many tokens, which follow from their positions.
Tensor next_logits(onnx::Stateful& state, const Stream& stream, int64_t tokens);

}  // namespace samewise::decoding
