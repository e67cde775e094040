#include "conformance/causes/evidence.hpp"

#include <climits>
#include <cstring>

#include "conformance/causes/edits.hpp"
#include "conformance/causes/onnx_program.hpp"
#include "conformance/latitude/latitude.hpp"

namespace samewise::conformance {
namespace {

constexpr int64_t significant_count = 8;

bool any(const std::vector<uint8_t>& marks) { return std::ranges::find(marks, 1) != marks.end(); }

bool same_bytes(const void* a, const void* b, size_t size) {
  return size == 0 || std::memcmp(a, b, size) == 0;
}

bool are_same(const Expected& a, const Expected& b) {
  const size_t size = a.low.size() * sizeof(double);
  return have_same_type_and_shape(a.value, b.value) && a.any_zero_sign == b.any_zero_sign &&
         a.also == b.also && same_bytes(a.value.data(), b.value.data(), a.value.bytes()) &&
         same_bytes(a.low.data(), b.low.data(), size) &&
         same_bytes(a.high.data(), b.high.data(), size);
}

Expected with_any_zero_sign(Expected e) {
  e.any_zero_sign = true;
  for (uint8_t& also : e.also) also &= ~signed_zero;
  return e;
}

bool is_view_step(const Node& node) { return (node.info().traits & SW_TRAIT_VIEW) != 0; }

// One function, or a formula of each element. Its small errors may be those of an approximation.
bool is_one_formula(const Case& c) {
  const auto mixes = [](const Node& node) {
    return !is_view_step(node) && (node.info().traits & SW_TRAIT_ELEMENTWISE) == 0;
  };
  return std::ranges::none_of(c.nodes, mixes) ||
         std::ranges::count_if(c.nodes, std::not_fn(is_view_step)) == 1;
}

}  // namespace

std::optional<Evidence> run_trial(const Judge& judge, Subject& subject, const Case& c) {
  Outcome outcome = subject.run(c);
  if (!outcome.ran()) return std::nullopt;
  return Evidence(judge, c, expectation_for(judge, subject, c), std::move(outcome.outputs),
                  given_to(subject));
}

std::optional<Evidence> run_trial(const Judge& judge, Subject& subject,
                                  const std::optional<Case>& c) {
  return c ? run_trial(judge, subject, *c) : std::nullopt;
}

bool is_left_open(const Subject& subject, const Evidence& evidence) {
  return subject.leaves_open(evidence.test_case(), evidence.expectation(),
                             {.outputs = evidence.outputs()}, {});
}

bool passes(const Judge& judge, Subject& subject, const std::optional<Case>& c) {
  const std::optional<Evidence> trial = run_trial(judge, subject, c);
  return trial && trial->judgement().passed();
}

std::optional<Region> region_between(const Shape& shape, const std::vector<uint8_t>& inside,
                                     const std::vector<uint8_t>& outside) {
  for (const int64_t length : {element_count(shape), shape.empty() ? 1 : shape.back()}) {
    int64_t first[2] = {length, length};
    int64_t last[2] = {-1, -1};
    for (int64_t i = 0; i < std::ssize(inside); ++i) {
      if (inside[i] == 0 && outside[i] == 0) continue;
      const int side = inside[i] != 0 ? 0 : 1;
      first[side] = std::min(first[side], i % length);
      last[side] = std::max(last[side], i % length);
    }
    const bool in_each_row = length != element_count(shape);
    for (int64_t width = 2; width <= length; width *= 2) {
      const int64_t border = width <= 64 ? length / width * width : width;
      const bool is_late = last[1] < border && border <= first[0];
      if (!is_late && !(last[0] < border && border <= first[1])) continue;
      if (width > 64) return Region{is_late ? Region::from : Region::before, border, in_each_row};
      return Region{is_late ? Region::tail : Region::body, width, in_each_row};
    }
  }
  return std::nullopt;
}

Evidence::Evidence(const Judge& judge, Case c, Expectation expectation, Tensors outputs,
                   Given given)
    : judge_(judge),
      case_(std::move(c)),
      expectation_(std::move(expectation)),
      outputs_(std::move(outputs)),
      given_(given),
      judgement_(compare(expectation_, outputs_)),
      facts_(case_.nodes.size()) {
  if (judgement_.fault == Judgement::Fault::form) return;
  for (size_t k = 0; k < outputs_.size(); ++k) {
    const Expected& e = expectation_.outputs[k];
    const std::vector<uint8_t> marks = outside(e, outputs_[k]);
    wrong_.insert(wrong_.end(), marks.begin(), marks.end());
    if (any(marks) && any(outside(with_any_zero_sign(e), outputs_[k]))) only_zero_signs_ = false;
  }
}

const Evidence::NodeFacts& Evidence::facts(int node) const {
  if (facts_[node]) return *facts_[node];
  NodeFacts& found = facts_[node].emplace();
  const bool is_read = std::ranges::any_of(case_.nodes, [&](const Node& other) {
    return std::ranges::count(other.inputs, node, &Ref::node) != 0;
  });
  judge_.expect(case_, node, [&](const Node& own, const Judge::Operands& operands) {
    for (const Expected* operand : operands) found.operands.push_back(*operand);
    return found.truth = judge_.expect(own, operands, !is_read);
  });
  return found;
}

bool Evidence::is_lowering() const { return given_ == Given::onnx_nodes && has_model(case_); }

bool Evidence::has_hidden_steps() const { return is_lowering() && computing_nodes(case_) > 1; }

const std::vector<std::string>& Evidence::model_ops() const {
  return model_ops_ ? *model_ops_ : model_ops_.emplace(onnx_ops_of(case_));
}

// A sentence on operands, axes or attributes misleads where it is of a step that nobody wrote.
bool Evidence::may_be_said(const Rival& rival, sw_op step) const {
  if (given_ == Given::onnx_nodes && rival.rank == Rank::derived) return false;
  if (!is_lowering()) return true;
  const bool fits_anything =
      rival.rank == Rank::vague && (rival.cause->traits & blames_precision) == 0;
  if (fits_anything && !is_one_formula(case_)) return false;
  // Truth values say too little of the numbers that were compared.
  const bool hides_numbers = !outputs_.empty() && outputs_[0].dtype() == SW_BOOL &&
                             !case_.nodes.empty() && step != case_.nodes.back().op;
  if (hides_numbers && (rival.cause->traits & skips_a_rounding) == 0) return false;
  return rival.holds_inside || !onnx_op_doing(step, model_ops()).empty();
}

Cause Evidence::cause_at(const Rival& rival, const Node& node) const {
  Cause cause{rival.cause, {rival.argument != nullptr ? rival.argument : op_name(node.op)}};
  if (rival.asked != nullptr && node.has(rival.asked)) cause.asked = choice_name(node, rival.asked);
  const sw_op_info* op = sw_op_by_name(cause.arguments[0].c_str());
  const bool names_an_op = op != nullptr && rival.asked == nullptr && rival.rank != Rank::derived;
  if (names_an_op && (given_ == Given::onnx_nodes || has_model(case_))) {
    const std::string own = op->op == node.op ? onnx_op_doing(op->op, model_ops()) : "";
    cause.arguments[0] = own.empty() ? onnx_name(op->op) : own;
  }
  return cause;
}

// What the subject gave for a result that is an output, as it is or reshaped.
std::optional<Tensor> Evidence::given_result(Ref result, const Shape& shape) const {
  for (size_t k = 0; k < std::min(outputs_.size(), case_.outputs.size()); ++k) {
    Ref made = case_.outputs[k];
    if (made == result) return outputs_[k];
    if (!is_lowering() || judgement_.fault == Judgement::Fault::form) continue;
    while (made != result && !made.is_source() && case_.nodes[made.node].op == SW_OP_RESHAPE)
      made = case_.nodes[made.node].inputs[0];
    if (made == result) return rivals::reshaped(outputs_[k], shape);
  }
  return std::nullopt;
}

std::optional<Expectation> Evidence::predict(const Rival& rival, int node) const {
  if (expectation_.has_own_algorithm) return {};
  const NodeFacts& known = facts(node);
  Judge::Operands operands;
  for (const Expected& operand : known.operands) operands.push_back(&operand);
  NodeView view{judge_, case_, case_.nodes[node], operands, known.truth, {}};
  for (int index = 0; index < std::ssize(known.truth); ++index) {
    const std::optional<Tensor> given =
        given_result({node, index}, known.truth[index].value.shape());
    if (!given) break;
    view.actual.push_back(*given);
  }
  if (known.truth[0].value.count() == 0 && judgement_.fault != Judgement::Fault::form) return {};
  // A runner never saw the index arithmetic into which its model was lowered.
  const sw_op op = view.node.op;
  const bool is_of_numbers = is_float(view.result_dtype()) || op == SW_OP_QUANTIZE ||
                             op == SW_OP_MATMUL || op == SW_OP_CONV;
  if (is_lowering() && view.actual.empty() && !is_of_numbers) return {};
  if (operands.empty() && view.node.info().max_operands != 0) return {};
  try {
    Prediction results = rival.rewrite(view);
    if (!results || results->size() != known.truth.size() ||
        std::ranges::equal(*results, known.truth, are_same)) {
      return {};
    }
    return judge_.expect(case_, node,
                         [&](const Node&, const Judge::Operands&) { return std::move(*results); });
  } catch (const Error& error) {
    if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_DECLINED) throw;
  } catch (const std::out_of_range&) {  // NOLINT(bugprone-empty-catch): the node lacks an operand.
  }
  return {};
}

Fit Evidence::fit_of(const Expectation& predicted, bool may_be_patchy) const {
  if (judgement_.fault != Judgement::Fault::bound && !judgement_.passed()) {
    // No one element is to blame, so the rival has to explain the whole.
    const bool can_tell =
        judgement_.fault == Judgement::Fault::form ||
        std::ranges::none_of(predicted.outputs, [](const Expected& e) { return e.unit.empty(); });
    return {can_tell && compare(predicted, outputs_).passed() ? Fit::whole : Fit::silent};
  }
  Fit fit;
  std::vector<uint8_t> unfulfilled;
  bool leaves_some = false;
  bool is_followed = false;  // Somewhere that its band excludes the truth.
  for (size_t k = 0; k < outputs_.size(); ++k) {
    if (!have_same_type_and_shape(predicted.outputs[k].value, outputs_[k]))
      return {Fit::contradicted};
    // Ignore the sign of a zero if the rival explains a larger error.
    const Expected e =
        only_zero_signs_ ? predicted.outputs[k] : with_any_zero_sign(predicted.outputs[k]);
    const std::vector<uint8_t> missed = outside(e, outputs_[k]);
    const std::vector<uint8_t> departs = outside(e, expectation_.outputs[k].value);
    const Expected& truth = expectation_.outputs[k];
    const std::vector<uint8_t> matters =
        only_zero_signs_ ? missed : outside(with_any_zero_sign(truth), outputs_[k]);
    for (size_t i = 0; i < missed.size(); ++i) {
      const bool is_wrong = wrong_[fit.explained.size()] != 0;
      if (is_wrong && missed[i] != 0 && departs[i] != 0 && matters[i] != 0)
        return {Fit::contradicted};
      leaves_some = leaves_some || (is_wrong && missed[i] != 0 && matters[i] != 0);
      fit.explained.push_back(
          is_wrong && missed[i] == 0 && (only_zero_signs_ || matters[i] != 0) ? 1 : 0);
      is_followed = is_followed || (fit.explained.back() != 0 && departs[i] != 0);
      unfulfilled.push_back(missed[i] != 0 && !(is_wrong && matters[i] != 0) ? 1 : 0);
    }
  }
  fit.is_significant = is_followed || (!any(unfulfilled) &&
                                       std::ranges::count(fit.explained, 1) >= significant_count);
  if (!any(unfulfilled)) {
    fit.grade = !any(fit.explained) ? Fit::silent : leaves_some ? Fit::partial : Fit::whole;
    return fit;
  }
  if (leaves_some || !any(fit.explained)) return {Fit::unfulfilled};
  if (outputs_.size() == 1)
    fit.where = region_between(outputs_[0].shape(), fit.explained, unfulfilled);
  fit.grade = fit.where ? Fit::region : may_be_patchy ? Fit::patchy : Fit::unfulfilled;
  return fit;
}

Fit Evidence::fit(const Rival& rival, int only_node) const {
  if (expectation_.has_own_algorithm) return {};
  // A lowering with a loop costs hundreds of steps to follow, and nearby programs cover it.
  const auto is_loop = [](const Node& node) { return !node.bodies.empty(); };
  if (is_lowering() && case_.nodes.size() > 12 && std::ranges::any_of(case_.nodes, is_loop))
    return {};
  // Each step that is tried costs a pass over all of them, so a long lowering gets its last few.
  const bool is_long = has_model(case_) && case_.nodes.size() > 12;
  int tries = !is_long ? INT_MAX : case_.nodes.size() > 32 ? 3 : 6;
  std::optional<Fit> best;
  for (int node = static_cast<int>(case_.nodes.size()); node-- > 0;) {
    if (only_node != Ref::no_node && node != only_node) continue;
    const sw_op op = case_.nodes[node].op;
    const bool only_feeds = op == SW_OP_BROADCAST && case_.op != op;
    if (rival.ops.empty() ? only_feeds : std::ranges::count(rival.ops, op) == 0) continue;
    if ((is_long && is_view_step(case_.nodes[node])) || !may_be_said(rival, op)) continue;
    if (tries-- == 0) break;
    const std::optional<Expectation> predicted = predict(rival, node);
    if (!predicted) continue;
    Fit found = fit_of(*predicted, rival.may_be_patchy);
    found.node = node;
    found.cause = cause_at(rival, case_.nodes[node]);
    if (!best || found.grade < best->grade) best = std::move(found);
    if (best->grade == Fit::whole) break;
  }
  return best.value_or(Fit{});
}

}  // namespace samewise::conformance
