// Backends that take subgraphs. Each node alone is right; the slips need two or more.
#include "packing.hpp"

namespace samewise::mutants {
namespace {

// Holds every value as f32, and computes the nodes in order.
class Fuser {
 public:
  Fuser(const sw_run_args& args, Style style, std::string_view fault)
      : args_(args),
        style_(style),
        fault_(fault),
        values_(args.subgraph->value_count),
        makers_(args.subgraph->value_count) {}

  void run() {
    for (uint64_t i = 0; i < args_.subgraph->input_count; ++i) {
      const sw_view& view = *args_.inputs[i];
      std::vector<float>& x = values_[args_.subgraph->inputs[i]->id];
      x.resize(sdk::element_count(view));
      if (view.dtype == SW_F32) std::copy_n(sdk::origin<float>(view), x.size(), x.begin());
      if (view.dtype == SW_F16) std::copy_n(sdk::origin<Half>(view), x.size(), x.begin());
      if (view.dtype == SW_BOOL) std::copy_n(sdk::origin<uint8_t>(view), x.size(), x.begin());
    }
    for (const sdk::Node node : sdk::nodes(*args_.subgraph)) {
      values_[node.output().id] = compute(node);
      makers_[node.output().id] = node.get();
    }
    for (uint64_t i = 0; i < args_.subgraph->output_count; ++i) {
      const sw_view& view = *args_.outputs[i];
      const std::vector<float>& y = values_[args_.subgraph->outputs[i]->id];
      for (size_t j = 0; j < y.size(); ++j) {
        if (view.dtype == SW_F32) sdk::origin<float>(view)[j] = y[j];
        if (view.dtype == SW_F16) sdk::origin<Half>(view)[j] = static_cast<Half>(y[j]);
        if (view.dtype == SW_BOOL) sdk::origin<uint8_t>(view)[j] = y[j] != 0 ? 1 : 0;
      }
    }
  }

 private:
  std::vector<float>& operand(const sdk::Node& node, size_t index) {
    return values_[node.input(index).id];
  }

  // The node that made an operand, if it is in the subgraph and has that op.
  const sw_node* maker(const sdk::Node& node, size_t index, sw_op op) const {
    const sw_node* made_by = makers_[node.input(index).id];
    return made_by != nullptr && made_by->op == op ? made_by : nullptr;
  }

  bool follows_contraction(const sdk::Node& node) const {
    if (const sw_node* bias = maker(node, 0, SW_OP_ADD)) return follows_contraction(bias);
    return maker(node, 0, SW_OP_MATMUL) != nullptr || maker(node, 0, SW_OP_CONV) != nullptr;
  }

  std::vector<float> compute(const sdk::Node& node) {
    switch (node.op()) {
      case SW_OP_RESHAPE: return operand(node, 0);
      case SW_OP_BROADCAST: return broadcast(node);
      case SW_OP_CAST: return cast(node);
      case SW_OP_RELU: return relu(node);
      case SW_OP_COMPARE: return compared(node, node.integer("comparison"));
      case SW_OP_SELECT: return select(node);
      case SW_OP_MATMUL: return contract(node, matmul);
      case SW_OP_CONV: return contract(node, conv);
      default: return arithmetic(node);
    }
  }

  std::vector<float> broadcast(const sdk::Node& node) {
    const sdk::Sizes from = sdk::shape(node.input(0));
    Ints strides = sdk::dense_strides(from);
    for (size_t axis = 0; axis < from.size(); ++axis) strides[axis] *= from[axis] == 1 ? 0 : 1;
    strides.insert(strides.begin(), node.output().rank - from.size(), 0);
    return packed(operand(node, 0).data(), sdk::shape(node.output()), strides);
  }

  std::vector<float> cast(const sdk::Node& node) {
    const sw_node* earlier = maker(node, 0, SW_OP_CAST);
    if (fault_ == "fused_casts_cancel" && earlier != nullptr &&
        earlier->inputs[0]->dtype == node.output().dtype) {
      return operand(earlier, 0);
    }
    std::vector<float> y = operand(node, 0);
    const bool narrows = node.output().dtype == SW_F16;
    const float largest = narrows ? 65504 : std::numeric_limits<float>::max();
    const float limit = node.integer("overflow") == SW_OVERFLOW_SATURATE ? largest : infinity;
    for (float& x : y) {
      x = std::clamp(x, -limit, limit);
      if (narrows) x = static_cast<float>(static_cast<Half>(x));
    }
    return y;
  }

  std::vector<float> relu(const sdk::Node& node) {
    std::vector<float> y = operand(node, 0);
    const bool is_epilogue = follows_contraction(node);
    const bool drops_nan = is_epilogue && fault_ == "fused_relu_drops_nan";
    for (float& x : y) x = drops_nan ? std::fmax(x, 0.0F) : larger(x, 0);
    const sw_node* bias = maker(node, 0, SW_OP_ADD);
    if (is_epilogue && bias != nullptr && fault_ == "fused_relu_comes_before_bias") {
      for (size_t i = 0; i < y.size(); ++i)
        y[i] = larger(operand(bias, 0)[i], 0) + operand(bias, 1)[i];
    }
    // In place, although something else may still need the operand.
    if (makers_[node.input(0).id] != nullptr && fault_ == "fused_relu_overwrites_operand") {
      operand(node, 0) = y;
    }
    return y;
  }

  std::vector<float> compared(const sdk::Node& node, int64_t comparison) {
    std::vector<float> y = operand(node, 0);
    for (size_t i = 0; i < y.size(); ++i) {
      const float b = operand(node, 1)[i];
      const bool relations[] = {y[i] == b, y[i] != b, y[i]<b, y[i] <= b, y[i]> b, y[i] >= b};
      y[i] = relations[comparison - SW_COMPARE_EQ] ? 1 : 0;
    }
    return y;
  }

  // It recognises the gradients of relu and clip, and calls a library's kernels for them.
  std::vector<float> select(const sdk::Node& node) {
    std::vector<float> y = operand(node, 0);
    const sw_node* test = maker(node, 0, SW_OP_COMPARE);
    const sw_node* rectifier = test != nullptr ? maker(test, 0, SW_OP_RELU) : nullptr;
    if (rectifier != nullptr && fault_ == "fused_relu_gradient_passes_at_zero") {
      for (size_t i = 0; i < y.size(); ++i) y[i] = operand(rectifier, 0)[i] < 0 ? 1 : 0;
    }
    const sw_node* both = maker(node, 0, SW_OP_AND);
    if (both != nullptr && fault_ == "fused_clip_gradient_stops_at_bounds") {
      const sw_node* low = maker(both, 0, SW_OP_COMPARE);
      const sw_node* high = maker(both, 1, SW_OP_COMPARE);
      if (low != nullptr && high != nullptr &&
          sdk::Node(low).integer("comparison") == SW_COMPARE_GE) {
        y = compared(low, SW_COMPARE_GT);
        std::ranges::transform(y, compared(high, SW_COMPARE_LT), y.begin(), std::multiplies());
      }
    }
    for (size_t i = 0; i < y.size(); ++i) y[i] = operand(node, y[i] != 0 ? 1 : 2)[i];
    return y;
  }

  std::vector<float> contract(const sdk::Node& node, void (*kernel)(const Job&)) {
    std::vector<float> y(sdk::element_count(node.output()));
    const sw_view views[] = {
        {.data = operand(node, 0).data()}, {.data = operand(node, 1).data()}, {.data = y.data()}};
    const sw_view* list[] = {&views[0], &views[1], &views[2]};
    kernel({node, list, list + 2, nullptr, style_, {}});
    return y;
  }

  std::vector<float> arithmetic(const sdk::Node& node) {
    std::vector<float> y = operand(node, 0);
    const std::vector<float>& b = operand(node, 1);
    const sw_op op = node.op();
    const float sign = op == SW_OP_SUB ? -1 : 1;
    const bool adds = op == SW_OP_ADD || op == SW_OP_SUB;
    const sw_node* product =
        adds && fault_ == "fused_multiply_add" ? maker(node, 0, SW_OP_MUL) : nullptr;
    const bool inverts =
        fault_ == "fused_div_inverts_broadcast" && maker(node, 1, SW_OP_BROADCAST) != nullptr;
    for (size_t i = 0; i < y.size(); ++i) {
      if (product != nullptr) {
        y[i] = std::fma(operand(product, 0)[i], operand(product, 1)[i], sign * b[i]);
      } else if (op == SW_OP_DIV) {
        y[i] = inverts ? y[i] * (1 / b[i]) : y[i] / b[i];
      } else {
        y[i] = adds ? y[i] + sign * b[i] : y[i] * b[i];
      }
    }
    return y;
  }

  const sw_run_args& args_;
  Style style_;
  std::string_view fault_;
  std::vector<std::vector<float>> values_;
  std::vector<const sw_node*> makers_;
};

bool casts_among_f32_and_f16(const sdk::Node& node) {
  const auto fits = [](const sw_value& value) {
    return value.dtype == SW_F32 || value.dtype == SW_F16;
  };
  return fits(node.input(0)) && fits(node.output());
}

Mutant differentiating(std::string_view name, sw_op own) {
  const auto takes = [](const sdk::Node& node) {
    return std::ranges::all_of(
        node.inputs(), [](const sw_value* x) { return x->dtype == SW_F32 || x->dtype == SW_BOOL; });
  };
  return {.name = name,
          .ops = {own, SW_OP_COMPARE, SW_OP_SELECT, SW_OP_BROADCAST, SW_OP_RESHAPE},
          .from = 0,
          .takes = takes,
          .capabilities = SW_CAN_SUBGRAPHS};
}

Mutant fusing(std::string_view name, std::vector<sw_op> ops) {
  ops.insert(ops.end(), {SW_OP_BROADCAST, SW_OP_RESHAPE});
  return {.name = name, .ops = std::move(ops), .capabilities = SW_CAN_SUBGRAPHS};
}

}  // namespace

void run_fused(const sw_run_args& args, Style style, std::string_view fault) {
  Fuser(args, style, fault).run();
}

Mutants fusion_mutants() {
  return {
      fusing("fused_multiply_add", {SW_OP_MUL, SW_OP_ADD, SW_OP_SUB}),
      fusing("fused_div_inverts_broadcast", {SW_OP_DIV}),
      fusing("fused_relu_drops_nan", {SW_OP_MATMUL, SW_OP_CONV, SW_OP_ADD, SW_OP_RELU}),
      fusing("fused_relu_comes_before_bias", {SW_OP_MATMUL, SW_OP_CONV, SW_OP_ADD, SW_OP_RELU}),
      fusing("fused_relu_overwrites_operand", {SW_OP_MATMUL, SW_OP_CONV, SW_OP_ADD, SW_OP_RELU}),
      {.name = "fused_casts_cancel",
       .ops = {SW_OP_CAST},
       .from = 0,
       .takes = casts_among_f32_and_f16,
       .capabilities = SW_CAN_SUBGRAPHS},
      differentiating("fused_relu_gradient_passes_at_zero", SW_OP_RELU),
      // The `and` of two conditions is their product.
      differentiating("fused_clip_gradient_stops_at_bounds", SW_OP_AND),
  };
}

}  // namespace samewise::mutants
