// Edits that merge two neighbours into one node, by a rule that does not hold for them.
#include <set>

#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

void offer_folded_pad(Catalogue& c, const NodeFacts& pad, const NodeFacts& n) {
  if (!pad.has(1)) return;
  const Ints outer = words_of(pad.operands[1]);
  if (outer.size() < 6 || pad.has(3)) return;
  const size_t spatial = outer.size() / 2 - 2;
  const auto own = n.node.attributes.find("pads");
  Ints pads = own != n.node.attributes.end() ? std::get<Ints>(own->second) : Ints();
  pads.resize(2 * spatial);
  for (size_t i = 0; i < pads.size(); ++i) pads[i] += outer[i + (i < spatial ? 2 : 4)];
  c.offer(Stage::plain, "pad-folded-into-pool/onnx", {n.name},
          [pads, at = n.index, x = pad.node.inputs[0]](Program& p) {
            p.edit(at).inputs[0] = x;
            p.edit(at).attributes["pads"] = pads;
          })
      .simplicity = Simplicity::usual;
}

void offer_merged_pads(Catalogue& c, const NodeFacts& first, const NodeFacts& second) {
  if (!first.has(1) || !second.has(1) || first.has(3) || second.has(3)) return;
  Ints pads = words_of(first.operands[1]);
  const Ints more = words_of(second.operands[1]);
  std::ranges::transform(pads, more, pads.begin(), std::plus());
  for (const NodeFacts* kept : {&first, &second}) {
    c.offer(Stage::misread, "merged-wrongly",
            {"Pad", "adds their pads up, with the mode and value of " + kept->name},
            [pads, at = kept->index, other = (kept == &first ? second : first).index](Program& p) {
              p.change_operand(at, 1, [&](const Tensor& t) {
                return tensor_of_words(t.dtype(), t.shape(), pads);
              });
              p.bypass(other, p.definition().nodes[other].inputs[0]);
            });
  }
}

// Of two that go forward along the same axes.
void offer_merged_slices(Catalogue& c, const NodeFacts& first, const NodeFacts& second) {
  const auto list = [](const NodeFacts& n, size_t i) {
    return n.has(i) ? words_of(n.operands[i]) : Ints();
  };
  const size_t count = list(first, 1).size();
  if (count == 0 || list(second, 1).size() != count || list(first, 3) != list(second, 3)) return;
  std::array<Ints, 3> merged;  // Starts, ends and steps.
  for (size_t k = 0; k < count; ++k) {
    const auto entry = [&](const NodeFacts& n, size_t i) {
      return n.has(i) ? std::min<int64_t>(list(n, i).at(k), 1 << 14) : 1;
    };
    for (const size_t i : {1, 2, 4}) {
      if (entry(first, i) < 0 || entry(second, i) < 0) return;
    }
    merged[0].push_back(entry(first, 1) + entry(second, 1));
    merged[1].push_back(
        std::min(entry(first, 2), entry(first, 1) + entry(second, 2) * entry(first, 4)));
    merged[2].push_back(entry(first, 4) * entry(second, 4));
  }
  Edit& edit = c.offer(
      Stage::plain, "merged-wrongly",
      {"Slice", "adds their starts without multiplying the second by the first step"},
      [merged, at = second.index, x = first.node.inputs[0],
       axes = first.has(3) ? first.node.inputs[3] : ""](Program& p) {
        const auto add = [&](const Ints& words) {
          return p.add(Tensor::of({std::ssize(words)}, words));
        };
        const onnx::Names operands = {x, add(merged[0]), add(merged[1]), axes, add(merged[2])};
        p.edit(at).inputs = operands;
      });
  edit.may_keep_shape = true;
  // The two in the other order give the same, but no rewrite does that.
  edit.simplicity = Simplicity::node_dropped;
}

Ints axes_of(const NodeFacts& n) { return n.has(1) ? words_of(n.operands[1]) : n.integers("axes"); }

// Reductions, Squeeze or Unsqueeze. The second's axes are those of another tensor than the first's.
void offer_joined_axes(Catalogue& c, const NodeFacts& first, const NodeFacts& second) {
  if (axes_of(first).empty() || axes_of(second).empty() || !first.has(0) || !second.results[0])
    return;
  const int64_t rank = (first.is("Unsqueeze") ? second.results[0] : first.operands[0]).rank();
  std::set<int64_t> joined;
  for (const NodeFacts* n : {&first, &second}) {
    for (const int64_t axis : axes_of(*n)) joined.insert(axis < 0 ? axis + rank : axis);
  }
  for (const NodeFacts* kept : {&second, &first}) {
    const bool differ = first.integer("keepdims", 1) != second.integer("keepdims", 1);
    if (kept == &first && !differ) continue;
    Edit& edit =
        c.offer(Stage::plain, "merged-wrongly",
                {first.node.op_type,
                 "joins their axes as they are written, though they count in different tensors" +
                     (differ ? ", with the `keepdims` of " + kept->name : "")},
                [axes = Ints(joined.begin(), joined.end()), at = kept->index,
                 other = (kept == &first ? second : first).index](Program& p) {
                  if (p.operand(at, 1)) {
                    p.change_operand(
                        at, 1, [&](const Tensor&) { return Tensor::of({std::ssize(axes)}, axes); });
                  } else {
                    p.edit(at).attributes["axes"] = axes;
                  }
                  p.bypass(other, p.definition().nodes[other].inputs[0]);
                });
    edit.simplicity = Simplicity::node_dropped;
    edit.may_keep_shape = true;
  }
}

// One Reshape to the true shape, in which a size of 0 then means something else.
void offer_merged_reshapes(Catalogue& c, const NodeFacts& first, const NodeFacts& second) {
  if (!second.results[0] || second.results[0].count() != 0) return;
  c.offer(Stage::plain, "merged-wrongly/reshapes", {},
          [at = second.index, x = first.node.inputs[0], y = second.node.outputs[0]](Program& p) {
            const Shape shape = p.value(y).shape();
            const std::string sizes = p.add(Tensor::of({std::ssize(shape)}, shape));
            p.edit(at) = {"Reshape", {x, sizes}, {y}};
          })
      .simplicity = Simplicity::ignored;
}

// Whatever is folded into the weights of a padded op is applied to its padding too.
void offer_early_padding(Catalogue& c, const NodeFacts& first, const NodeFacts& second) {
  const Ints own = second.integers("pads");
  if (std::ranges::count(own, 0) == std::ssize(own) || c.program.definition().opset < 11) return;
  const size_t data = first.is("Add Sub Mul Div") && c.is_constant(first.node.inputs[0]) ? 1 : 0;
  Ints pads(own.size() + 4);
  for (size_t i = 0; i < own.size(); ++i) pads[i + (2 * i < own.size() ? 2 : 4)] = own[i];
  c.offer(Stage::plain, "padded-too-early", {first.name, second.name},
          [=, from = first.index, at = second.index, x = first.node.inputs[data]](Program& p) {
            const std::string padded =
                p.add(onnx::Node{"Pad", {x, p.add(Tensor::of({std::ssize(pads)}, pads))}});
            p.edit(from).inputs.at(data) = padded;
            p.edit(at).attributes.erase("pads");
          })
      .simplicity = Simplicity::usual;
}

}  // namespace

void offer_merges(Catalogue& c) {
  for (const NodeFacts& n : c.nodes) {
    const NodeFacts* before = n.node.inputs.empty() ? nullptr : c.maker_of(n.node.inputs[0]);
    if (before == nullptr) continue;
    if (before->is("Pad") && n.is("MaxPool AveragePool")) offer_folded_pad(c, *before, n);
    if (before->is("Pad") && n.is("Pad")) offer_merged_pads(c, *before, n);
    if (before->is("Slice") && n.is("Slice")) offer_merged_slices(c, *before, n);
    if (before->node.inputs.empty()) continue;
    const bool has_axes = n.node.op_type.starts_with("Reduce") || n.is("Squeeze Unsqueeze");
    if (has_axes && before->is(n.node.op_type)) offer_joined_axes(c, *before, n);
    constexpr std::string_view reshapes = "Reshape Squeeze Unsqueeze Flatten";
    if (before->is(reshapes) && n.is(reshapes)) offer_merged_reshapes(c, *before, n);
    if (before->is("Add Sub Mul Div BatchNormalization Conv") && n.is("Conv AveragePool"))
      offer_early_padding(c, *before, n);
  }
}

}  // namespace samewise::conformance::nearby
