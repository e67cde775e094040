#include "hardware/decoder.hpp"

#include <cmath>
#include <random>

namespace samewise::decoding {
namespace {

using onnx::Names;

class DecoderWriter {
 public:
  explicit DecoderWriter(const DecoderSizes& sizes) : sizes_(sizes) {}

  onnx::Definition write() && {
    file_.inputs = {{"input_ids", SW_I64, {{{-1, "batch"}, {-1, "new"}}}},
                    {"attention_mask", SW_I64, {{{-1, "batch"}, {-1, "total"}}}}};
    const Names shared = lengths_and_angles();
    std::string x = node("Gather", {floats({sizes_.vocabulary, hidden_}), "input_ids"});
    for (int64_t layer = 0; layer < sizes_.layers; ++layer) {
      const std::string mixed = attention(norm(x), std::to_string(layer), shared);
      x = node("Add", {x, dense(mixed, hidden_, hidden_)});
      const std::string normal = norm(x);
      const std::string gate = dense(normal, hidden_, sizes_.inner);
      const std::string unit = node("Mul", {node("Mul", {gate, node("Sigmoid", {gate})}),
                                            dense(normal, hidden_, sizes_.inner)});
      x = node("Add", {x, dense(unit, sizes_.inner, hidden_)});
    }
    file_.outputs.push_back({dense(norm(x), hidden_, sizes_.vocabulary)});
    return std::move(file_);
  }

 private:
  std::string weight(const Tensor& x) {
    std::string name = "w" + std::to_string(file_.weights.size());
    file_.weights.emplace(name, onnx::Weight::of(x));
    return name;
  }

  template <class T, class Distribution>
  std::string drawn(const Shape& shape, Distribution distribution) {
    std::vector<T> elements(element_count(shape));
    for (T& element : elements) element = static_cast<T>(distribution(random_));
    return weight(Tensor::of(shape, elements));
  }
  std::string floats(const Shape& shape, float size = 1) {
    return drawn<float>(shape, std::uniform_real_distribution(-size, size));
  }

  std::string node(const char* op, Names inputs, onnx::AttributeMap attributes = {},
                   const char* domain = "") {
    std::string result = "v" + std::to_string(file_.nodes.size());
    file_.nodes.push_back({op, std::move(inputs), {result}, std::move(attributes), "", domain});
    return result;
  }

  Names lengths_and_angles() {
    const std::string one = weight(Tensor::of({1}, Ints{1}));
    const std::string count =
        node("ReduceSum", {"attention_mask", one}, {{"keepdims", int64_t{0}}});
    const std::string total =
        node("Gather", {node("Shape", {"attention_mask"}), weight(Tensor::of({}, Ints{1}))});
    const onnx::AttributeMap to_i32 = {{"to", onnx::element_type_of(SW_I32)}};
    const Shape table = {2048, sizes_.head_size / 2};
    return {node("Cast", {node("Sub", {count, one})}, to_i32), node("Cast", {total}, to_i32),
            floats(table), floats(table)};
  }

  std::string norm(const std::string& x) {
    return node("SimplifiedLayerNormalization", {x, floats({hidden_})});
  }

  std::string dense(const std::string& x, int64_t depth, int64_t columns) {
    const float size = 2 / std::sqrt(static_cast<float>(depth));
    if (!sizes_.is_packed) return node("MatMul", {x, floats({depth, columns}, size)});
    const std::string codes =
        drawn<uint8_t>({columns, depth / 32, 16}, std::uniform_int_distribution(0, 255));
    return node("MatMulNBits", {x, codes, floats({columns * depth / 32}, size / 4)},
                {{"K", depth}, {"N", columns}, {"bits", int64_t{4}}, {"block_size", int64_t{32}}},
                "com.microsoft");
  }

  std::string attention(const std::string& x, const std::string& layer, const Names& shared) {
    Names inputs = {dense(x, hidden_, hidden_ + 2 * sizes_.cache_heads * sizes_.head_size), "", ""};
    for (const std::string& cache : {layer + ".key", layer + ".value"}) {
      inputs.push_back("past_key_values." + cache);
      file_.inputs.push_back(
          {inputs.back(),
           SW_F32,
           {{{-1, "batch"}, {sizes_.cache_heads}, {-1, "past"}, {sizes_.head_size}}}});
      file_.outputs.push_back({"present." + cache});
    }
    inputs.insert(inputs.end(), shared.begin(), shared.end());
    std::string y = node("GroupQueryAttention", inputs,
                         {{"num_heads", sizes_.query_heads},
                          {"kv_num_heads", sizes_.cache_heads},
                          {"do_rotary", int64_t{1}}},
                         "com.microsoft");
    for (const onnx::Port& port : std::span(file_.outputs).last(2))
      file_.nodes.back().outputs.push_back(port.name);
    return y;
  }

  DecoderSizes sizes_;
  int64_t hidden_ = sizes_.query_heads * sizes_.head_size;
  std::minstd_rand random_;
  onnx::Definition file_ = {.opset = 21, .domains = {{"com.microsoft", 1}}};
};

}  // namespace

onnx::Model decoder_of(const DecoderSizes& sizes) {
  return onnx::Model::parse(serialize(DecoderWriter(sizes).write()), "decoder.onnx");
}

Tensor next_logits(onnx::Stateful& state, const Stream& stream, int64_t tokens) {
  const int64_t total = state.length().value() + tokens;
  Ints ids(tokens);
  for (int64_t i = 0; i < tokens; ++i) ids[i] = (total + i) * 7 % 47;
  const Tensors inputs = {Tensor::of({1, tokens}, ids), Tensor::of({1, total}, Ints(total, 1))};
  return state.run(stream, inputs)[0];
}

}  // namespace samewise::decoding
