// Edits that apply an operand at another stage of its op, or that lose some of its terms.
#include "conformance/causes/nearby/arrange.hpp"
#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

Tensor filled_with(const Tensor& tensor, double value) {
  return mapped(tensor, [value](double) { return value; });
}

// The operand has no effect in its own place, and is applied to the op's input or its result.
void offer_other_stages(Catalogue& c, const NodeFacts& n, size_t i) {
  const std::string role = n.role(i);
  const bool multiplies = is_among(role, "scale Scale gamma");
  const bool adds = is_among(role, "bias beta skip offset") ||
                    (i > 1 && is_among(role, "B C Z") && !n.is("RNN GRU LSTM"));
  if ((!adds && !multiplies) || !is_float(n.operands[i].dtype())) return;
  const int64_t rank = n.results[0].rank();
  const bool may_be_of_channels = n.operands[i].rank() == 1 && rank > 2;
  for (const bool is_after : {true, false}) {
    for (int64_t trailing = 0; trailing <= (may_be_of_channels ? rank - 2 : 0);
         trailing += std::max<int64_t>(rank - 2, 1)) {
      c.offer(Stage::misread, "operand-misplaced",
              {c.operand_text(n, i), is_after ? "the result of" : "the input of", n.name},
              [=, at = n.index](Program& p) {
                const Tensor own = p.operand(at, i);
                if (!own) does_not_apply();
                Shape shape = own.shape();
                shape.resize(shape.size() + trailing, 1);
                const std::string moved = p.add(with_shape(own, shape));
                p.change_operand(at, i,
                                 [&](const Tensor& t) { return filled_with(t, adds ? 0 : 1); });
                const onnx::Node node = p.definition().nodes[at];
                const char* op = adds ? "Add" : "Mul";
                if (is_after) {
                  p.add(onnx::Node{op, {p.detach_result(at, 0), moved}, {node.outputs[0]}});
                } else {
                  const std::string input = p.add(onnx::Node{op, {node.inputs[0], moved}});
                  p.edit(at).inputs[0] = input;
                }
              });
    }
  }
}

void offer_other_slots(Catalogue& c, const NodeFacts& n, size_t i) {
  const std::vector<onnx::Signature::Parameter>& slots = n.signature.operands;
  if (i >= slots.size() || !slots[i].is_optional) return;
  for (size_t j = i > 2 ? i - 2 : 1; j < std::min(slots.size(), i + 3); ++j) {
    if (n.has(j) || !slots[j].is_optional) continue;
    c.offer(Stage::misread, "operand-misread",
            {c.operand_text(n, i), "for `" + slots[j].name + "`, which is absent"},
            [at = n.index, i, j](Program& p) {
              onnx::Names& names = p.edit(at).inputs;
              names.resize(std::max({names.size(), i + 1, j + 1}));
              std::swap(names[i], names[j]);
              while (!names.empty() && names.back().empty()) names.pop_back();
            })
        .may_give_constant = n.is("Clip");
  }
}

// Of ops that add up what they read.
void offer_lost_terms(Catalogue& c, const NodeFacts& n) {
  const std::string& op = n.node.op_type;
  const bool is_product = has_part(op, "Conv") || has_part(op, "MatMul") || has_part(op, "Gemm");
  const bool is_window = op.ends_with("Pool") || n.is("Resize Col2Im Pad");
  const size_t at = n.index;
  if (is_product || is_window) {
    const std::optional<size_t> bias =
        n.has(2) ? n.operand_named(n.is("Gemm") ? "C" : "B bias") : std::nullopt;
    c.offer(Stage::misread, "terms-lost",
            {c.operand_text(n, 0), bias > 1U ? ", and gives just the bias" : ""},
            [at](Program& p) {
              p.change_operand(at, 0, [](const Tensor& t) { return filled_with(t, 0); });
            })
        .key = "terms-lost " + c.operand_text(n, 0);
  }
  for (const char* name : {"class_weights", "target_weights", "coefficients"}) {
    const auto found = n.node.attributes.find(name);
    if (found == n.node.attributes.end() || !std::holds_alternative<Numbers>(found->second))
      continue;
    c.offer(Stage::misread, "terms-lost",
            {n.owner + "`" + name + "`", ", and gives just what the base value or intercept does"},
            [at, name, count = std::get<Numbers>(found->second).size()](Program& p) {
              p.edit(at).attributes[name] = Numbers(count, 0);
            });
  }
  if (!is_product && !n.is("ReduceSum ReduceMean AveragePool GlobalAveragePool Einsum")) return;
  for (size_t i = 0; i < (is_product ? 2U : 1U); ++i) {
    for (int64_t axis = 0; n.has(i) && axis < n.operands[i].rank(); ++axis) {
      for (const bool is_last : {true, false}) {
        if (n.operands[i].shape()[axis] < 2) continue;
        c.offer(Stage::far, "terms-lost/slice",
                {is_last ? "last" : "first", std::to_string(axis), c.operand_text(n, i)},
                [=](Program& p) {
                  p.change_operand(at, i, [&](const Tensor& t) {
                    return along(t, axis, [&](int64_t k, int64_t size) {
                      return k == (is_last ? size - 1 : 0) ? -1 : k;
                    });
                  });
                })
            .reorders = true;
      }
    }
  }
}

// The label of two that a classifier picks, by the second one's score.
void offer_thresholds(Catalogue& c, const NodeFacts& n) {
  Ints labels = n.integers("classlabels_int64s");
  if (labels.empty()) labels = n.integers("classlabels_ints");
  if (labels.size() != 2 || n.results.size() < 2 || !n.results[1]) return;
  for (const double threshold : {0.0, 0.5}) {
    c.offer(Stage::plain, "label-threshold", {fmt::format("{}", threshold)},
            [=, at = n.index, name = n.node.outputs[1]](Program& p) {
              const Numbers scores = numbers_of(p.value(name));
              p.change_result(at, 0, [&](const Tensor& t) {
                if (std::ssize(scores) != 2 * t.count()) does_not_apply();
                size_t row = 0;
                return mapped_words(
                    t, [&](int64_t) { return labels[scores[2 * row++ + 1] > threshold ? 1 : 0]; });
              });
            })
        .may_give_constant = true;
  }
}

// The axes from this one on are one axis to the op.
void offer_flattening(Catalogue& c, const NodeFacts& n) {
  const int64_t rank = n.operands[0].rank();
  const Ints pads = n.is("Pad") && n.has(1) && !n.has(3) ? words_of(n.operands[1]) : Ints();
  int64_t axis = rank;
  if (std::ssize(pads) == 2 * rank) {
    for (int64_t i = 0; i < rank; ++i) axis = pads[i] != 0 || pads[i + rank] != 0 ? i : axis;
  } else if (n.node.attributes.contains("axis") && n.operands.size() == 1 && rank > 0 &&
             n.results[0].shape() == n.operands[0].shape()) {
    axis = (n.integer("axis", 0) + rank) % rank;
  }
  if (axis < 0 || axis + 1 >= rank) return;
  const char* which = pads.empty() ? "its `axis`" : "the last padded axis";
  c.offer(Stage::misread, "axes-flattened", {which}, [=, at = n.index](Program& p) {
    const Tensor x = p.operand(at, 0);
    const std::string result = p.definition().nodes[at].outputs[0];
    const Tensor y = p.value(result);
    if (!x || !y || x.rank() != rank) does_not_apply();
    Shape shape = x.shape();
    const int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
    shape[axis] *= inner;
    std::fill(shape.begin() + axis + 1, shape.end(), 1);
    p.change_operand(at, 0, [&](const Tensor& t) { return with_shape(t, shape); });
    if (!pads.empty()) {
      Ints wider = pads;
      for (const int64_t side : {axis, axis + rank}) wider[side] *= inner;
      p.change_operand(
          at, 1, [&](const Tensor& t) { return tensor_of_words(t.dtype(), t.shape(), wider); });
    }
    p.change_result(at, 0, [&](const Tensor& t) { return with_shape(t, y.shape()); });
  });
}

}  // namespace

void offer_misplacements(Catalogue& c) {
  for (const NodeFacts& n : c.nodes) {
    if (!n.has(0) || n.results.empty() || !n.results[0]) continue;
    for (size_t i = 1; i < n.operands.size(); ++i) {
      if (!n.has(i)) continue;
      offer_other_stages(c, n, i);
      offer_other_slots(c, n, i);
    }
    offer_lost_terms(c, n);
    offer_thresholds(c, n);
    offer_flattening(c, n);
  }
}

}  // namespace samewise::conformance::nearby
