#include "conformance/judge/judge.hpp"

#include "conformance/driver/interruption.hpp"
#include "conformance/judge/bands.hpp"
#include "conformance/judge/norm_gradient.hpp"

namespace samewise::conformance {
namespace {

// An exact op can turn the sign of a zero, or the bits of a NaN, into a large difference.
bool reads_zero_sign(sw_op op) {
  return op == SW_OP_DIV || op == SW_OP_ATAN2 || op == SW_OP_POW || op == SW_OP_RSQRT ||
         op == SW_OP_BITCAST;
}

Expected with_either_zero(const Expected& operand) {
  Expected either = banded(operand);
  for (size_t i = 0; i < either.low.size(); ++i) {
    if (either.low[i] == 0) either.low[i] = -0.0;
    if (either.high[i] == 0) either.high[i] = 0.0;
    either.also[i] &= ~signed_zero;
  }
  return either;
}

Judge::Results expect_sum_class(const Site& site) {
  switch (site.node.op) {
    case SW_OP_SOFTMAX:
    case SW_OP_LOG_SOFTMAX: return expect_softmax(site);
    case SW_OP_ATTENTION: return expect_attention(site);
    case SW_OP_LSTM:
    case SW_OP_GRU: return expect_recurrent(site);
    case SW_OP_LAYER_NORM:
    case SW_OP_RMS_NORM:
    case SW_OP_GROUP_NORM:
    case SW_OP_BATCH_NORM: return expect_norm(site);
    case SW_OP_BATCH_NORM_GRAD: return expect_norm_gradient(site);
    default: return expect_sum(site);
  }
}

Judge::Results expect_exact_class(const Site& site) {
  const uint32_t traits = site.node.info().traits;
  Judge::Results results;
  if (site.has_exact_operands()) {
    for (const Tensor& value : site.judge.compute(site.node, site.values())) {
      results.push_back({value});
    }
  } else {
    results =
        (traits & SW_TRAIT_ELEMENTWISE) != 0 ? expect_elementwise(site) : expect_monotone(site);
  }
  const bool combines =
      site.node.op == SW_OP_SCATTER && site.node.integer("reduction") != SW_REDUCE_REPLACE;
  if ((traits & SW_TRAIT_ANY_ZERO_SIGN) != 0 || combines ||
      std::ranges::any_of(site.operands, &Expected::any_zero_sign)) {
    results[0].any_zero_sign = is_float(site.dtypes[0]);
    for (uint8_t& also : results[0].also) also &= ~signed_zero;
  }
  return results;
}

// A NaN that a node made may have any bits, which only a bitcast can show.
void loosen_made_nans(const Expected& operand, Expected& result) {
  const Numbers x = numbers_of(operand.value);
  for (size_t i = 0; i < x.size(); ++i) {
    if (!std::isnan(x[i])) continue;
    result = banded(std::move(result));
    allow_anything(result, i);
  }
}

}  // namespace

Judge::Judge(const Context& context, sw_allow allow, uint32_t threads)
    : context_(context),
      reference_(context.open("reference")),
      stream_(threads, [](uint64_t, uint64_t) { return !is_interrupted(); }),
      allow_(allow) {}

Tensors Judge::compute(const Case& c) const {
  const CompileOptions options{.devices = {reference_}, .flags = SW_COMPILE_VERBATIM};
  try {
    return Executable(context_, c.graph(), options).run(stream_, c.inputs());
  } catch (const Error&) {
    stop_if_interrupted();
    throw;
  }
}

Tensors Judge::compute(const Node& node, const Tensors& operands) const {
  return compute(Case::of(node, operands));
}

Judge::Results Judge::expect(const Node& node, const Operands& operands, bool is_last) const {
  Results loosened(operands.size());
  Operands used = operands;
  for (size_t i = 0; i < operands.size() && reads_zero_sign(node.op); ++i) {
    if (!operands[i]->any_zero_sign) continue;
    loosened[i] = with_either_zero(*operands[i]);
    used[i] = &loosened[i];
  }
  const Site site(*this, node, used, is_last);
  if (!node.bodies.empty()) return expect_control(site);
  if (site.accuracy == SW_ACCURACY_SUM) return expect_sum_class(site);
  Results results =
      site.accuracy == SW_ACCURACY_ULP ? expect_function(site) : expect_exact_class(site);
  for (const Expected* operand : operands) {
    if (node.op != SW_OP_CAST) results[0].terms = std::max(results[0].terms, operand->terms);
  }
  return results;
}

Expectation Judge::expect(const Case& c) const { return expect(c, Ref::no_node, {}); }

Expectation Judge::expect(const Case& c, int replaced_node, const Replacement& replacement) const {
  Results sources;
  for (const Source& source : c.sources) sources.push_back({source.tensor.plain()});
  return {expect_outputs(c, std::move(sources), replaced_node, replacement), c.has_random_data};
}

Judge::Results Judge::expect_body(const Case& body, Results inputs) const {
  Results sources;
  auto next = inputs.begin();
  for (const Source& source : body.sources) {
    sources.push_back(source.is_constant ? Expected{source.tensor.plain()} : std::move(*next++));
  }
  return expect_outputs(body, std::move(sources), Ref::no_node, {});
}

Judge::Results Judge::expect_outputs(const Case& c, Results sources, int replaced_node,
                                     const Replacement& replacement) const {
  std::vector<int> last_reader(c.nodes.size(), Ref::no_node);
  for (int index = 0; index < std::ssize(c.nodes); ++index) {
    for (const Ref ref : c.nodes[index].inputs) {
      if (!ref.is_source()) last_reader.at(ref.node) = index;
    }
  }
  std::vector<Results> results(c.nodes.size());
  const auto find = [&](Ref ref) -> Expected& {
    return (ref.is_source() ? sources : results.at(ref.node)).at(ref.index);
  };

  for (int index = 0; index < std::ssize(c.nodes); ++index) {
    const Node& node = c.nodes[index];
    Operands operands;
    for (const Ref ref : node.inputs) operands.push_back(&find(ref));
    results[index] = index == replaced_node
                         ? replacement(node, operands)
                         : expect(node, operands, last_reader[index] == Ref::no_node);
    if (node.op == SW_OP_BITCAST && !node.inputs[0].is_source()) {
      loosen_made_nans(*operands[0], results[index][0]);
    }
    for (const Ref ref : node.inputs) {
      const bool is_spent = !ref.is_source() && last_reader[ref.node] == index;
      if (is_spent && std::ranges::count(c.outputs, ref) == 0) find(ref) = {};
    }
  }

  Results outputs;
  for (const Ref ref : c.outputs) {
    const bool is_repeated = std::ranges::count(c.outputs, ref) > 1;
    outputs.push_back(is_repeated ? find(ref) : std::move(find(ref)));
  }
  return outputs;
}

}  // namespace samewise::conformance
