// What a name of a model stands for, while it is traced and between the stages of a run.
#pragma once

#include <samewise/cpp/graph.hpp>
#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// An index that names nothing, such as the slot of an operand that is left out.
inline constexpr size_t no_index = SIZE_MAX;

// A small known tensor of i64, i32 or bool, of the kind that shapes are computed with.
struct Literal {
  static constexpr int64_t most_elements = 64;

  sw_dtype dtype = SW_I64;
  Shape shape = {};
  Ints numbers = {};

  static bool can_hold(sw_dtype dtype, const Shape& shape);
  // Null unless `can_hold`.
  static std::shared_ptr<const Literal> of(const Tensor& tensor);
  Tensor tensor() const;
};

struct LengthDependence;
struct OnnxValue;
using OnnxValues = std::vector<OnnxValue>;

// An optional is the value that it holds, or else `none`.
struct OnnxValue {
  enum class Kind : uint8_t { unset, tensor, sequence, none, foreign };
  Kind kind = Kind::unset;

  // A tensor has at least one of these four.
  std::shared_ptr<const Literal> literal = {};
  const Weight* weight = nullptr;
  Tensor data = {};
  Value value = {};
  size_t source = no_index;  // While tracing, for `data`: which of the tracer's sources it is.

  // A foreign weight of 2- or 4-bit integers, which a few ops can widen.
  const Weight* packed = nullptr;

  // A sequence is the start of its storage, so that appending need not copy.
  std::shared_ptr<OnnxValues> storage = {};
  size_t length = 0;

  // In a padded trace, if its shape or its numbers depend on the length. Only a PaddedTracer may
  // then read the rest.
  std::shared_ptr<const LengthDependence> dependence = {};
  bool is_donated = false;  // See Call::is_donated.
  bool is_fresh = false;    // This run allocated `data`, and nothing keeps it for another.

  static OnnxValue of(Tensor tensor) { return {.kind = Kind::tensor, .data = std::move(tensor)}; }
  static OnnxValue of(Value value) { return {.kind = Kind::tensor, .value = std::move(value)}; }
  static OnnxValue of(std::shared_ptr<const Literal> literal) {
    return {.kind = Kind::tensor, .literal = std::move(literal)};
  }
  static OnnxValue of(const Weight& weight);
  static OnnxValue sequence_of(OnnxValues elements);

  // These three throw unless it is a tensor, and `elements` unless it is a sequence.
  void require_tensor() const;
  sw_dtype dtype() const;
  Shape shape() const;
  std::span<OnnxValue> elements() const;
};

}  // namespace samewise::onnx
