#include "lowering.hpp"

#include <cfloat>

#include "fusion.hpp"
#include "ops/concat.hpp"
#include "ops/resize.hpp"
#include "training/training.hpp"

namespace samewise::onednn {
namespace {

using Lower = View (*)(Plan&, const Node&, const Views&);

// oneDNN leaves the result of a sum of no terms unwritten.
template <Lower LowerFloats, Lower LowerIntegers = nullptr>
View lower_sum(Plan& plan, const Node& node, const Views& in) {
  if (in[0].count() == 0 || in[1].count() == 0) {
    return filled(plan, node.output().dtype, result_shape(node), 0);
  }
  return (is_float(in[0].dtype) ? LowerFloats : LowerIntegers)(plan, node, in);
}

template <auto LowerWithEpilogue>
View lower_bare(Plan& plan, const Node& node, const Views& in) {
  return LowerWithEpilogue(plan, node, in, {}).value();
}

bool has_terms_and_scale(const Node& attention) {
  const double scale = std::abs(attention.real("scale"));
  return sdk::element_count(attention.input(1)) != 0 &&
         (scale == 0 || (scale >= FLT_MIN && scale <= FLT_MAX));
}

// Null for sort, which has two results, for concat, for elementwise ops, and for those that are not
// taken.
Lower lowering_of(const Node& node) {
  if (is_view(node)) return lower_view;
  switch (node.op()) {
    case SW_OP_IOTA: return lower_iota;
    case SW_OP_UPDATE_SLICE: return lower_update_slice;
    case SW_OP_PAD: return lower_pad;
    case SW_OP_GATHER: return lower_gather;
    case SW_OP_SCATTER: return lower_scatter;
    case SW_OP_REDUCE: return lower_reduce;
    case SW_OP_MEAN: return lower_mean;
    case SW_OP_ARG_REDUCE: return lower_arg_reduce;
    case SW_OP_CUMULATIVE: return lower_cumulative;
    case SW_OP_MATMUL: return lower_sum<lower_bare<lower_matmul>, lower_integer_matmul>;
    case SW_OP_CONV: return lower_sum<lower_bare<lower_conv>, lower_integer_conv>;
    case SW_OP_CONV_TRANSPOSE: return lower_sum<lower_conv_transpose>;
    case SW_OP_CONV_WEIGHT_GRAD: return lower_sum<lower_conv_weight_grad>;
    case SW_OP_MAX_POOL:
    case SW_OP_AVG_POOL: return lower_pool;
    case SW_OP_RESIZE:
      return node.integer("interpolation") == SW_INTERPOLATE_LINEAR ? lower_linear_resize : nullptr;
    case SW_OP_RANDOM_BITS: return lower_random_bits;
    case SW_OP_SOFTMAX:
    case SW_OP_LOG_SOFTMAX: return lower_softmax;
    case SW_OP_LAYER_NORM:
    case SW_OP_RMS_NORM: return lower_layer_norm;
    case SW_OP_GROUP_NORM: return lower_group_norm;
    case SW_OP_ATTENTION: return has_terms_and_scale(node) ? lower_attention : nullptr;
    default: return nullptr;
  }
}

bool has_f64_kernel(sw_op op) {
  return op <= SW_OP_BITCAST || (op >= SW_OP_IOTA && op <= SW_OP_SCATTER) ||
         (op >= SW_OP_RELU && op <= SW_OP_CLIP) || op == SW_OP_STOP_GRADIENT;
}

std::string name_of(const Group& group) {
  std::string name;
  for (const Node& node : group.nodes) name.append(name.empty() ? "" : "+").append(node.op_name());
  return name;
}

// In a profile, the nodes belong to the last step that does more than copy.
void credit(const Group& group, std::span<Step> steps) {
  if (steps.empty()) return;
  const auto main = std::find_if(steps.rbegin(), steps.rend() - 1,
                                 [](const Step& step) { return !step.is_copy; });
  for (const Node& node : group.nodes) main->nodes.push_back(node.get());
}

class Lowering {
 public:
  Lowering(const sw_subgraph& subgraph, Plan& plan)
      : subgraph_(subgraph),
        plan_(plan),
        concats_(subgraph),
        views_(subgraph.value_count),
        is_output_(subgraph.value_count, false) {}

  void run() {
    lower_constants();
    const std::vector<Group> groups = fuse(subgraph_, plan_, views_);
    int64_t index = 0;
    for (const sw_value* input : sdk::inputs(subgraph_)) {
      views_[input->id] = plan_.input(*input, index++);
    }
    for (const sw_value* output : sdk::outputs(subgraph_)) is_output_[output->id] = true;
    for (const Group& group : groups) {
      const size_t first_step = plan_.steps.size();
      if (std::ranges::any_of(group.nodes, is_training_op)) {
        lower_training(plan_, group.nodes, views_);
      } else if (group.lower) {
        views_[group.nodes.back().output().id] = group.lower(plan_, views_);
      } else if (group.nodes.size() == 1 || !lower_fused(group)) {
        for (const Node& node : group.nodes) lower_node(node);
      }
      credit(group, std::span(plan_.steps).subspan(first_step));
    }
    index = 0;
    for (const sw_value* output : sdk::outputs(subgraph_))
      plan_.output(views_[output->id], index++);
  }

 private:
  bool has_view(const sw_value& value) const { return views_[value.id].buffer >= 0; }

  Views operands_of(const Node& node) const {
    Views operands;
    operands.reserve(node.inputs().size());
    for (const sw_value* input : node.inputs()) operands.push_back(views_[input->id]);
    return operands;
  }

  // Constants and their views come first, since fusion reads them.
  void lower_constants() {
    for (const Node node : sdk::nodes(subgraph_)) {
      for (const sw_value* input : node.inputs()) {
        if (input->constant != nullptr && !has_view(*input)) {
          views_[input->id] = plan_.constant(*input);
        }
      }
      if (is_view(node) && has_view(node.input(0))) lower_node(node);
    }
  }

  void lower_node(const Node& node) {
    Views results;
    if (sdk::element_count(node.output()) == 0) {
      for (const sw_value* output : node.outputs()) {
        results.push_back(plan_.allocate(output->dtype, result_shape(node)));
      }
    } else if (is_elementwise(node)) {
      results = {lower_chain({.nodes = {node}})};
    } else if (node.op() == SW_OP_CONCAT) {
      results = {concats_.lower(plan_, node, operands_of(node))};
    } else if (node.op() == SW_OP_SORT) {
      results = lower_sort(plan_, node, operands_of(node));
    } else {
      results = {lowering_of(node)(plan_, node, operands_of(node))};
    }
    for (size_t i = 0; i < results.size(); ++i) views_[node.output(i).id] = std::move(results[i]);
  }

  // Fails if the nodes must run one by one after all.
  bool lower_fused(const Group& group) {
    if (sdk::element_count(group.nodes[0].output()) == 0) return false;
    const std::optional<View> result =
        is_elementwise(group.nodes[0]) ? lower_chain(group) : lower_with_epilogue(group);
    if (result) views_[group.nodes.back().output().id] = *result;
    return result.has_value();
  }

  View lower_chain(const Group& group) {
    const sw_value& result = group.nodes.back().output();
    Chain chain(plan_, result_shape(group.nodes.back()));
    std::map<uint64_t, Term> computed;
    for (const Node& node : group.nodes) {
      Terms terms;
      for (const sw_value* input : node.inputs()) {
        if (const auto found = computed.find(input->id); found != computed.end()) {
          terms.push_back(found->second);
        } else if (views_[input->id].shape == chain.shape()) {
          terms.push_back(chain.read(views_[input->id]));
        }
      }
      computed[node.output().id] = lower_elementwise(plan_, chain, node, terms, operands_of(node));
    }
    return chain.write(computed[result.id],
                       is_output_[result.id] ? row_major(result.rank) : chain.order(),
                       name_of(group));
  }

  std::optional<View> lower_with_epilogue(const Group& group) {
    const Node& sum = group.nodes[0];
    Epilogue epilogue = group.epilogue;
    if (group.addend != nullptr) {
      epilogue.addend = plan_.reshape(views_[group.addend->id], result_shape(sum));
    }
    const auto lower_it = sum.op() == SW_OP_CONV ? lower_conv : lower_matmul;
    const std::optional<View> result = lower_it(plan_, sum, operands_of(sum), std::move(epilogue));
    if (!result) return std::nullopt;
    plan_.steps.back().name.replace(0, sum.op_name().size(), name_of(group));
    return plan_.reshape(*result, result_shape(group.nodes.back()));
  }

  const sw_subgraph& subgraph_;
  Plan& plan_;
  Concats concats_;
  Views views_;  // By value.
  std::vector<bool> is_output_;
};

}  // namespace

sdk::Refusal refusal_of(const Node& node) {
  if (!is_elementwise(node) && node.op() != SW_OP_SORT && node.op() != SW_OP_CONCAT &&
      lowering_of(node) == nullptr && !is_training_op(node)) {
    return "it runs this composite as its decomposition";
  }
  if (!has_f64_kernel(node.op()) && node.input(0).dtype == SW_F64) {
    return "in f64 it has only exact elementwise ops, casts and movement";
  }
  if (node.op() == SW_OP_RESIZE && !has_small_filters(node)) {
    return "an axis of this resize has more than 2^26 weights";
  }
  return std::nullopt;
}

void lower(const sw_subgraph& subgraph, Plan& plan) { Lowering(subgraph, plan).run(); }

}  // namespace samewise::onednn
