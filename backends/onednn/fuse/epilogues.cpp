// The nodes that a float convolution or matmul absorbs: scales and shifts, an addend, and a clamp.
#include <cfloat>
#include <cmath>

#include "fuse/fuse.hpp"

namespace samewise::onednn {
namespace {

using Numbers = std::vector<double>;

bool are_finite(const Numbers& numbers) {
  return std::ranges::all_of(numbers, [](double number) { return std::abs(number) <= FLT_MAX; });
}

// Nodes must come in the epilogue's order.
class EpilogueBuilder {
 public:
  EpilogueBuilder(Plan& plan, const Node& sum) : plan_(plan), sum_(sum) {}

  // Takes the one reader of the result so far, if it fits.
  bool operator()(const Node& node, const sw_value& result) {
    result_ = &result;
    return !epilogue.clamp && (absorb_affine(node) || absorb_other(node));
  }

  Epilogue epilogue;  // Without its addend, which has no view yet.
  const sw_value* addend = nullptr;

 private:
  bool is_conv() const { return sum_.op() != SW_OP_MATMUL; }
  int64_t channel_axis() const {
    return is_conv() ? sdk::Layout(sum_.text("data_layout")).channel : int64_t{result_->rank} - 1;
  }
  int64_t channels() const { return result_->shape[channel_axis()]; }

  // A constant's elements along those axes, which are one or none. Empty if it varies otherwise.
  Numbers numbers_of(const sw_value& value, const Ints& axes) const {
    const View* view = plan_.constants.view(value);
    if (view == nullptr || !view->varies_only_along(axes)) return {};
    const View line = view->permuted(axes);
    const std::vector<float> elements = plan_.read_vector(line.broadcast({line.count()}));
    return {elements.begin(), elements.end()};
  }

  bool absorb_affine(const Node& node) {
    if (addend != nullptr) return false;
    const sw_op op = node.op();
    if (op == SW_OP_BATCH_NORM) return absorb_batch_norm(node);
    const bool commutes = op == SW_OP_ADD || op == SW_OP_MUL;
    if (!commutes && !((op == SW_OP_SUB || op == SW_OP_DIV) && node.input(0).id == result_->id)) {
      return false;
    }
    Numbers numbers = numbers_of(node.other_input(*result_), {channel_axis()});
    if (numbers.empty()) return false;
    if (op == SW_OP_SUB || op == SW_OP_DIV) {
      for (double& number : numbers) number = op == SW_OP_SUB ? -number : 1 / number;
    }
    return op == SW_OP_ADD || op == SW_OP_SUB ? compose({}, std::move(numbers))
                                              : compose(numbers, {});
  }

  bool absorb_batch_norm(const Node& node) {
    if (node.flag("training") || sdk::Layout(node.text("layout")).channel != channel_axis()) {
      return false;
    }
    std::array<Numbers, 4> parameters;
    for (size_t i = 0; i < 4; ++i) {
      parameters[i] = numbers_of(node.input(i + 1), {0});
      if (parameters[i].empty()) return false;
    }
    auto& [scale, bias, mean, variance] = parameters;
    const double epsilon = node.real("epsilon");
    for (size_t c = 0; c < scale.size(); ++c) {
      scale[c] /= std::sqrt(variance[c] + epsilon);
      bias[c] -= mean[c] * scale[c];
    }
    return compose(scale, bias);
  }

  // Follows the epilogue with y * a + b; either may be empty. What is not finite stays a node of
  // its own: inf * w is NaN where w is 0, though inf * (a sum of such terms) is not.
  bool compose(const Numbers& a, Numbers b) {
    if (!a.empty() && plan_.constants.view(sum_.input(1)) == nullptr) return false;
    Numbers scale = epilogue.scale;
    Numbers shift = epilogue.shift;
    if (!a.empty()) scale.resize(a.size(), 1);
    for (size_t c = 0; c < a.size(); ++c) {
      scale[c] *= a[c];
      if (!shift.empty()) shift[c] *= a[c];
    }
    if (shift.empty()) {
      shift = std::move(b);
    } else {
      for (size_t c = 0; c < b.size(); ++c) shift[c] += b[c];
    }
    if (!are_finite(scale) || !are_finite(shift)) return false;
    epilogue.scale = std::move(scale);
    epilogue.shift = std::move(shift);
    return true;
  }

  bool absorb_other(const Node& node) {
    switch (node.op()) {
      case SW_OP_RESHAPE:
        return !is_conv() && node.output().rank > 0 &&
               sdk::shape(node.output()).back() == channels();
      case SW_OP_ADD:
        if (addend != nullptr) return false;
        addend = &node.other_input(*result_);
        return true;
      case SW_OP_RELU: epilogue.clamp = {0, INFINITY}; return true;
      case SW_OP_CLIP: {
        const Numbers low = numbers_of(node.input(1), {});
        const Numbers high = numbers_of(node.input(2), {});
        if (low.empty() || high.empty() || !(low[0] <= high[0])) return false;
        epilogue.clamp = {static_cast<float>(low[0]), static_cast<float>(high[0])};
        return true;
      }
      default: return false;
    }
  }

  Plan& plan_;
  Node sum_;
  const sw_value* result_ = nullptr;
};

}  // namespace

void group_epilogue(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index) {
  const Node sum = flow.node(index);
  // A 16-bit result is rounded before the next node sees it, so only f32 has an epilogue.
  if (!sum.is_any_of({SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_MATMUL}) ||
      sum.output().dtype != SW_F32 || sdk::element_count(sum.input(0)) == 0 ||
      sdk::element_count(sum.output()) == 0 || !grouping.is_free(index)) {
    return;
  }
  EpilogueBuilder found(plan, sum);
  const sdk::Indices members = grouping.with_epilogue(index, found);
  if (members.size() == 1) return;
  grouping.add(members, [sum, found = std::move(found)](Plan& plan, const Nodes& nodes) {
    Epilogue epilogue = found.epilogue;
    if (found.addend != nullptr) {
      epilogue.addend = plan.reshape(plan.view_of(*found.addend), result_shape(sum));
    }
    const auto lower_sum = sum.op() == SW_OP_CONV     ? lower_conv
                           : sum.op() == SW_OP_MATMUL ? lower_matmul
                                                      : lower_fused_conv_transpose;
    const std::optional<View> y = lower_sum(plan, sum, plan.operands_of(sum), std::move(epilogue));
    if (!y) return false;
    plan.steps.back().name.replace(0, sum.op_name().size(), name_of(nodes));
    plan.define(nodes.back().output(), plan.reshape(*y, result_shape(nodes.back())));
    return true;
  });
}

}  // namespace samewise::onednn
