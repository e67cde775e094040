#include "conformance/causes/rivals/rival.hpp"

namespace samewise::conformance {

sw_dtype NodeView::dtype() const {
  return tested_dtype(node, operands.empty() ? 0 : value(0).dtype(), result_dtype());
}

Numbers NodeView::true_numbers() const {
  return truth[0].is_exact() ? numbers_of(truth[0].value) : truth[0].truth;
}

const Node* NodeView::producer(Ref ref, sw_op op) const {
  const bool fits = !ref.is_source() && (op == 0 || graph.nodes[ref.node].op == op);
  return fits ? &graph.nodes[ref.node] : nullptr;
}

Tensor NodeView::value_of(Ref ref) const {
  if (ref.is_source()) return graph.sources[ref.index].tensor.plain();
  Case part = graph;
  part.outputs = {ref};
  return judge.compute(part.pruned())[0];
}

Prediction NodeView::as(const Node& other, const Tensors& tensors) const {
  const Judge::Results exact = list_of(tensors, exactly);
  Judge::Operands given;
  for (size_t k = 0; k < tensors.size(); ++k) {
    const bool is_same = k < operands.size() && tensors[k].get() == value(k).get();
    given.push_back(is_same ? operands[k] : &exact[k]);
  }
  return judge.expect(other, given);
}

Prediction NodeView::with(const Attribute& attribute) const {
  if (!node.has(attribute.name) || std::ranges::count(node.attributes, attribute) != 0) return {};
  return as(node.with(attribute));
}

Prediction NodeView::in_type(sw_dtype other) const {
  Tensors tensors = values();
  for (Tensor& tensor : tensors) {
    if (tensor.dtype() == dtype()) tensor = converted(tensor, other);
  }
  return as(node.returning(other), tensors);
}

Prediction NodeView::with_operand(size_t operand, const Tensor& tensor) const {
  Tensors tensors = values();
  tensors.at(operand) = tensor;
  return as(node, tensors);
}

Prediction NodeView::with_operand(size_t operand, const Change& change) const {
  if (operand >= operands.size()) return {};
  return with_operand(operand, mapped(value(operand), change));
}

Prediction NodeView::with_floats(const Change& change, unsigned mask) const {
  Tensors tensors = values();
  for (size_t k = 0; k < tensors.size(); ++k) {
    if (!is_float(tensors[k].dtype()) || (mask >> std::min<size_t>(k, 31) & 1U) == 0) continue;
    tensors[k] = mapped(tensors[k], change);
  }
  return as(node, tensors);
}

Prediction NodeView::giving(const Tensor& exact) const {
  Judge::Results results = truth;
  results[0] = {.value = exact, .any_zero_sign = truth[0].any_zero_sign};
  return results;
}

Prediction NodeView::giving_words(const Ints& words) const {
  return giving(tensor_of_words(result_dtype(), truth[0].value.shape(), words));
}

Prediction NodeView::giving(const Numbers& y) const {
  const Expected& e = truth[0];
  if (e.is_exact() || !is_float(result_dtype())) {
    return giving(tensor_of(result_dtype(), e.value.shape(), y));
  }
  const Format accumulator = Format::of_sum(result_dtype());
  const double own_steps = node.info().accuracy == SW_ACCURACY_EXACT ? 0 : 8;
  Numbers radius(y.size());
  for (size_t i = 0; i < y.size(); ++i) {
    const double width = std::max(e.high[i] - e.truth[i], e.truth[i] - e.low[i]);
    if (std::isfinite(y[i]))
      radius[i] = (std::isfinite(width) ? width : 0) + own_steps * accumulator.spacing(y[i]);
  }
  Judge::Results results = truth;
  results[0] = around(result_dtype(), e.value.shape(), y, radius);
  results[0].terms = e.terms;
  return results;
}

Prediction NodeView::each(const Formula& formula) const {
  Numbers y = x();
  const Numbers b = operands.size() > 1 ? x(1) : Numbers(y.size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = formula(y[i], b[i]);
  return giving(y);
}

Prediction NodeView::each_word(const std::function<int64_t(int64_t, int64_t)>& formula) const {
  if (!is_integer(dtype())) return {};
  Ints y = words_of(value(0));
  const Ints b = operands.size() > 1 ? words_of(value(1)) : Ints(y.size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = formula(y[i], b[i]);
  return giving(tensor_of_words(result_dtype(), shape(), y));
}

Prediction NodeView::accepting(const Test& test) const {
  if (!gave(truth[0].value.shape()) || actual[0].dtype() != result_dtype()) return {};
  const Numbers y = numbers_of(actual[0]);
  const std::vector<uint8_t> wrong = outside(truth[0], actual[0]);
  const auto alongside = [&](size_t k) {
    return k < operands.size() && value(k).count() == std::ssize(y) ? x(k) : Numbers(y.size());
  };
  const Numbers a = alongside(0);
  const Numbers b = alongside(1);
  const Numbers right = true_numbers();
  const Ints taken = words_of(actual[0]);
  Ints words = words_of(truth[0].value);
  Judge::Results results = truth;
  Expected& e = results[0];
  for (size_t i = 0; i < y.size(); ++i) {
    if (wrong[i] == 0 || !test({i, y[i], right[i], a[i], b[i]})) continue;
    words[i] = taken[i];
    if (!e.is_exact()) pin(e, i, e.truth[i] = y[i]);
  }
  e.value = tensor_of_words(result_dtype(), actual[0].shape(), words);
  return results;
}

namespace rivals {

Rewrite setting(const Attribute& attribute) {
  return [=](View v) { return v.with(attribute); };
}

Rewrite filling(size_t operand, double value) {
  return [=](View v) { return v.with_operand(operand, [=](double) { return value; }); };
}

Rewrite computing(const NodeView::Formula& formula) {
  return [=](View v) { return v.each(formula); };
}

Prediction then(Prediction results, const NodeView::Change& change) {
  if (!results || !is_float(results->front().value.dtype())) return {};
  Expected& e = results->front();
  e.value = mapped(e.value, change);
  for (Numbers* numbers : {&e.truth, &e.low, &e.high})
    *numbers = mapped(std::move(*numbers), change);
  e.unit.clear();
  return results;
}

Tensor filled(sw_dtype dtype, const Shape& shape, double value) {
  return tensor_of(dtype, shape, Numbers(element_count(shape), value));
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  return strided_copy(tensor, shape, dense_strides(shape), 0);
}

}  // namespace rivals
}  // namespace samewise::conformance
