#include "conformance/judge/judge.hpp"

#include "conformance/driver/interruption.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

Expected with_either_zero(const Expected& operand) {
  Expected either = banded(operand);
  for (size_t i = 0; i < either.low.size(); ++i) {
    if (either.low[i] == 0) either.low[i] = -0.0;
    if (either.high[i] == 0) either.high[i] = 0.0;
    either.also[i] &= ~signed_zero;
  }
  return either;
}

// To compare a value with itself is to ask whether it is NaN, wherever in its band it lies.
Judge::Results self_comparison_bound(const JudgedNode& judged) {
  const Expected& x = *judged.operands[0];
  Expected result = banded({judged.computed()[0]});
  for (size_t i = 0; i < x.also.size(); ++i) {
    const bool may_be_nan = std::isnan(x.low[i]) || (x.also[i] & also_nan) != 0;
    if (may_be_nan && is_uncertain(x, i)) allow_anything(result, i);
  }
  return {std::move(result)};
}

Bound exact_bound(const JudgedNode& judged, const OpRecord& record) {
  const Judge::Operands& x = judged.operands;
  if (judged.node.op == SW_OP_COMPARE && x[0] == x[1]) return self_comparison_bound;
  if (judged.node.info().accuracy != SW_ACCURACY_SUM) return record.bound;
  const bool has_zero_points = x.size() == 4 && is_integer(judged.dtypes[0]);
  return has_zero_points ? integer_product_bound : monotone_bound;
}

Judge::Results expect_exact(const JudgedNode& judged, const OpRecord& record) {
  const sw_op_info& info = judged.node.info();
  const Bound bound = exact_bound(judged, record);
  Judge::Results results =
      judged.has_exact_operands() ? list_of(judged.computed(), exactly) : bound(judged);
  const bool combines =
      judged.node.has("reduction") && judged.node.integer("reduction") != SW_REDUCE_REPLACE;
  if ((info.traits & SW_TRAIT_ANY_ZERO_SIGN) != 0 || combines ||
      std::ranges::any_of(judged.operands, &Expected::any_zero_sign)) {
    results[0].any_zero_sign = is_float(judged.dtypes[0]);
    for (uint8_t& also : results[0].also) also &= ~signed_zero;
  }
  return results;
}

// A NaN that a node made may have any bits.
void allow_any_nan_bits(const Expected& operand, Expected& result) {
  const Numbers x = numbers_of(operand.value);
  for (size_t i = 0; i < x.size(); ++i) {
    if (!std::isnan(x[i])) continue;
    result = banded(std::move(result));
    allow_anything(result, i);
  }
}

NodeRule rule_of(const Judge& judge, const Node* replaced, const Judge::Replacement& replacement) {
  return [&, replaced](const Node& node, const Judge::Operands& operands, bool is_last) {
    Judge::Results results =
        &node == replaced ? replacement(node, operands) : judge.expect(node, operands, is_last);
    if (record_of(node.op).has(Property::reads_bits) && !node.inputs[0].is_source()) {
      allow_any_nan_bits(*operands[0], results[0]);
    }
    return results;
  };
}

}  // namespace

Judge::Judge(const Context& context, sw_allow allow, uint32_t threads)
    : context_(context),
      reference_(context.open("reference")),
      stream_(threads, [](uint64_t, uint64_t) { return !is_interrupted(); }),
      allow_(allow),
      threads_(threads) {}

Tensors Judge::compute(const Case& c) const {
  const CompileOptions options{.devices = {reference_}, .flags = SW_COMPILE_VERBATIM};
  try {
    return Executable(context_, c.graph(), options).run(stream_, c.inputs());
  } catch (const Error&) {
    stop_if_interrupted();
    throw;
  }
}

Judge::Results Judge::expect(const Node& node, const Operands& operands, bool is_last) const {
  const OpRecord& record = record_of(node.op);
  Results loosened(operands.size());
  Operands used = operands;
  for (size_t i = 0; i < operands.size() && record.has(Property::reads_zero_sign); ++i) {
    if (!operands[i]->any_zero_sign) continue;
    loosened[i] = with_either_zero(*operands[i]);
    used[i] = &loosened[i];
  }
  const JudgedNode judged(*this, node, used, is_last);
  if (!node.bodies.empty() || judged.accuracy == SW_ACCURACY_SUM) return record.bound(judged);
  Results results =
      judged.accuracy == SW_ACCURACY_ULP ? record.bound(judged) : expect_exact(judged, record);
  if (record.has(Property::only_converts)) return results;
  for (const Expected* operand : operands) {
    results[0].terms = std::max(results[0].terms, operand->terms);
  }
  return results;
}

Expectation Judge::expect(const Case& c, int replaced_node, const Replacement& replacement) const {
  const Node* replaced = replaced_node == Ref::no_node ? nullptr : &c.nodes.at(replaced_node);
  return {propagate(c, rule_of(*this, replaced, replacement)), c.has_random_data};
}

Judge::Results Judge::expect_body(const Case& body, Results inputs) const {
  return propagate(body, rule_of(*this, nullptr, {}), std::move(inputs));
}

Judge::Results propagate(const Case& c, const NodeRule& rule, Judge::Results inputs) {
  Judge::Results sources;
  auto next = inputs.begin();
  for (const Source& source : c.sources) {
    const bool is_exact = source.is_constant || inputs.empty();
    sources.push_back(is_exact ? Expected{source.tensor.plain()} : std::move(*next++));
  }
  std::vector<int> last_reader(c.nodes.size(), Ref::no_node);
  for (int index = 0; index < std::ssize(c.nodes); ++index) {
    for (const Ref ref : c.nodes[index].inputs) {
      if (!ref.is_source()) last_reader.at(ref.node) = index;
    }
  }
  std::vector<Judge::Results> results(c.nodes.size());
  const auto find = [&](Ref ref) -> Expected& {
    return (ref.is_source() ? sources : results.at(ref.node)).at(ref.index);
  };

  for (int index = 0; index < std::ssize(c.nodes); ++index) {
    const Node& node = c.nodes[index];
    Judge::Operands operands;
    for (const Ref ref : node.inputs) operands.push_back(&find(ref));
    results[index] = rule(node, operands, last_reader[index] == Ref::no_node);
    for (const Ref ref : node.inputs) {
      const bool is_dead = !ref.is_source() && last_reader[ref.node] == index;
      if (is_dead && std::ranges::count(c.outputs, ref) == 0) find(ref) = {};
    }
  }

  Judge::Results outputs;
  for (const Ref ref : c.outputs) {
    const bool is_repeated = std::ranges::count(c.outputs, ref) > 1;
    outputs.push_back(is_repeated ? find(ref) : std::move(find(ref)));
  }
  return outputs;
}

}  // namespace samewise::conformance
