#include "trace/onnx_value.hpp"

#include "import/axes.hpp"
#include "proto/proto.hpp"

namespace samewise::onnx {
namespace {

[[noreturn]] void wrong_kind(std::string_view wanted, OnnxValue::Kind kind) {
  using Kind = OnnxValue::Kind;
  if (kind == Kind::foreign) unsupported("it reads a value of a type that is not supported");
  invalid("{} is needed, but there is {}", wanted,
          kind == Kind::tensor     ? "a tensor"
          : kind == Kind::sequence ? "a sequence"
                                   : "an empty optional");
}

}  // namespace

bool Literal::can_hold(sw_dtype dtype, const Shape& shape) {
  return (dtype == SW_I64 || dtype == SW_I32 || dtype == SW_BOOL) &&
         element_count(shape) <= most_elements;
}

std::shared_ptr<const Literal> Literal::of(const Tensor& tensor) {
  if (!can_hold(tensor.dtype(), tensor.shape())) return nullptr;
  return std::make_shared<const Literal>(
      Literal{tensor.dtype(), tensor.shape(), integers_of(tensor)});
}

Tensor Literal::tensor() const {
  if (dtype == SW_I64) return Tensor::of(shape, numbers);
  return Tensor::from_doubles(dtype, shape, {numbers.begin(), numbers.end()});
}

OnnxValue OnnxValue::of(const Weight& weight) {
  if (weight.dtype == 0) {
    return {.kind = Kind::foreign, .packed = packed_bits(weight) != 0 ? &weight : nullptr};
  }
  OnnxValue item{.kind = Kind::tensor, .weight = &weight};
  if (Literal::can_hold(weight.dtype, weight.shape)) {
    item.literal = Literal::of(weight.constant.read());
  }
  return item;
}

OnnxValue OnnxValue::sequence_of(OnnxValues elements) {
  const size_t count = elements.size();
  return {.kind = Kind::sequence,
          .storage = std::make_shared<OnnxValues>(std::move(elements)),
          .length = count};
}

void OnnxValue::require_tensor() const {
  if (packed != nullptr) {
    unsupported("the type {} is only supported for weights that are dequantised or cast",
                packed->foreign_type);
  }
  if (kind != Kind::tensor) wrong_kind("a tensor", kind);
}

sw_dtype OnnxValue::dtype() const {
  require_tensor();
  if (value) return value.dtype();
  return literal ? literal->dtype : weight != nullptr ? weight->dtype : data.dtype();
}

Shape OnnxValue::shape() const {
  require_tensor();
  if (value) return value.shape();
  return literal ? literal->shape : weight != nullptr ? weight->shape : data.shape();
}

std::span<OnnxValue> OnnxValue::elements() const {
  if (kind != Kind::sequence) wrong_kind("a sequence", kind);
  return {storage->data(), length};
}

}  // namespace samewise::onnx
