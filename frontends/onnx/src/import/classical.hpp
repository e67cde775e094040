// What the ops of ai.onnx.ml share.
#pragma once

#include <functional>

#include "import/lowering.hpp"

namespace samewise::onnx {

// The first operand as [rows, features], as f64 if that is its type, and else as f32.
Value feature_rows(const Call& call);

// The attribute's floats as an f32 vector, which all traces of the node share.
Value float_list(Call& call, std::string_view name);
// A list of floats, or else the tensor that has "_as_tensor" after its name; or empty.
Reals numbers_in(Call& call, const std::string& name);

// The same as `formula(x)`, in which each row of the result follows from that row of x. It takes a
// block of rows at a time, so that its intermediates, of `width` elements for a row, stay small.
Value by_row_blocks(const Value& x, int64_t width,
                    const std::function<Value(const Value&)>& formula);

enum class Transform { none, softmax, logistic, softmax_zero };
// From the attribute "post_transform", as a text.
Transform post_transform(Call& call);
Value transformed(const Value& scores, Transform transform);
// The scores of two classes, from one column that scores the second.
Value binary_scores(const Value& column, bool is_probability, Transform transform);

// A classifier's labels, from the attribute of that name.
Ints class_labels(Call& call, std::string_view name);
// The label of each row's class. A bool picks among two.
Value label_of(const Value& classes, const Ints& labels);

}  // namespace samewise::onnx
