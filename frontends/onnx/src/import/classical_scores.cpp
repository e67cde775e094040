#include <samewise/cpp/control.hpp>

#include "import/classical.hpp"

namespace samewise::onnx {

Value feature_rows(const Call& call) {
  const Value given = call.operand(0);
  const Value x = given.rank() == 1 ? expand_dims(given, 0) : with_rank(given, 2, "the input");
  return x.dtype() == SW_F64 ? x : cast(x, SW_F32);
}

Value float_list(Call& call, std::string_view name) {
  const auto& lists = call.memoised([&] {
    std::map<std::string, Constant, std::less<>> made;
    for (const auto& [key, value] : call.node().attributes) {
      if (const auto* list = std::get_if<Reals>(&value)) {
        made[key] = Constant(vector_of(SW_F32, *list));
      }
    }
    return made;
  });
  call.attribute(name);
  const auto found = lists.find(name);
  if (found == lists.end()) invalid("the attribute \"{}\" must be a list of floats", name);
  return call.graph().constant(found->second);
}

Reals numbers_in(Call& call, const std::string& name) {
  const std::string chosen = call.has(name + "_as_tensor") ? name + "_as_tensor" : name;
  if (!call.has(chosen)) return {};
  const auto* weight = std::get_if<Weight>(&call.attribute(chosen));
  if (weight == nullptr) return call.reals(chosen);
  if (weight->dtype == 0) invalid("\"{}\" must be a tensor of numbers", chosen);
  return weight->constant.read().to_doubles();
}

Value by_row_blocks(const Value& x, int64_t width,
                    const std::function<Value(const Value&)>& formula) {
  constexpr int64_t block_elements = 1 << 16;
  const int64_t rows = size_of(x, 0);
  const int64_t blocks = count_steps(0, rows, 1 + block_elements / std::max<int64_t>(width, 1));
  if (blocks <= 1) return formula(x);
  const int64_t each = count_steps(0, rows, blocks);
  const Value stacked = reshape(fit_axis(x, 0, blocks * each), {blocks, each, size_of(x, 1)});
  const Value y = scan({}, {stacked}, [&](const Values&, const Values& block) {
                    return Scanned{{}, {formula(block[0])}};
                  }).outputs[0];
  return fit_axis(reshape(y, {blocks * each, size_of(y, 2)}), 0, rows);
}

Transform post_transform(Call& call) {
  return static_cast<Transform>(call.choice(
      "post_transform", {{"NONE", 0}, {"SOFTMAX", 1}, {"LOGISTIC", 2}, {"SOFTMAX_ZERO", 3}}, 0));
}

Value transformed(const Value& scores, Transform transform) {
  if (transform == Transform::none) return scores;
  if (transform == Transform::logistic) return sigmoid(scores);
  if (transform == Transform::softmax) return softmax(scores);
  // ONNX Runtime and ONNX's reference take a score this small for zero.
  return softmax(select(abs(scores) <= 1e-7F, -HUGE_VAL, scores));
}

// ONNX does not say what these are. As in ONNX Runtime, a softmax of one score is left out.
Value binary_scores(const Value& column, bool is_probability, Transform transform) {
  if (transform == Transform::logistic) return sigmoid(concat({-column, column}, 1));
  return concat({is_probability ? 1 - column : -column, column}, 1);
}

Ints class_labels(Call& call, std::string_view name) {
  if (call.has("classlabels_strings")) {
    unsupported("its labels are strings, and the model does more with strings than is supported");
  }
  Ints labels = call.ints(name);
  if (labels.empty()) invalid("it has no class labels");
  return labels;
}

Value label_of(const Value& classes, const Ints& labels) {
  return gather(integer_list(classes.graph(), labels), cast(classes, SW_I64), 0);
}

}  // namespace samewise::onnx
