// Edits that need to know what an operand's axes mean: gates, directions, heads, blocks and rows.
#include "conformance/causes/nearby/arrange.hpp"
#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

std::string in_order(std::string_view letters, const Ints& order) {
  return fmt::format("{}", fmt::join(list_of(order, [&](int64_t i) { return letters[i]; }), ", "));
}

// Changes those of the operands that the node has.
Edit::Apply changing(const NodeFacts& n, std::vector<size_t> operands,
                     std::function<Tensor(const Tensor&, size_t operand)> change) {
  std::erase_if(operands, [&](size_t i) { return !n.has(i); });
  return [at = n.index, operands, change = std::move(change)](Program& p) {
    for (const size_t i : operands)
      p.change_operand(at, i, [&](const Tensor& t) { return change(t, i); });
  };
}

void offer_gates(Catalogue& c, const NodeFacts& n) {
  const std::string_view gates = n.is("LSTM") ? "iofc" : n.is("GRU") ? "zrh" : "h";
  const auto offer_orders = [&](const std::string& what, std::string_view letters,
                                const std::vector<size_t>& operands) {
    for (const Ints& order : other_orders(std::ssize(letters))) {
      Ints usual = order;
      std::ranges::sort(usual);
      c.offer(Stage::misread, "blocks-misordered",
              {what, in_order(letters, inverse_of(order)), in_order(letters, usual)},
              changing(n, operands, [order](const Tensor& t, size_t i) {
                return with_blocks(t, 1, order, i == 3 ? 2 : 1);
              }));
    }
  };
  offer_orders(n.owner + "the gates", gates, {1, 2, 3});
  if (n.has(7)) offer_orders("the peepholes of " + c.operand_text(n, 7), "iof", {7});
  if (!n.has(3)) return;
  const std::string bias = c.operand_text(n, 3);
  for (const auto& [half, kept] : {std::pair("the recurrent half, Rb,", Ints{0, -1}),
                                   {"the input's half, Wb,", Ints{-1, 1}}}) {
    c.offer(Stage::misread, "operand-ignored", {fmt::format("{} of {}", half, bias)},
            changing(n, {3},
                     [order = kept](const Tensor& t, size_t) { return with_blocks(t, 1, order); }));
  }
  offer_orders("the gates of " + bias, gates, {3});
}

void offer_directions(Catalogue& c, const NodeFacts& n) {
  const size_t at = n.index;
  const int64_t time = n.integer("layout", 0);
  const bool has_both = n.has(1) && n.operands[1].shape().at(0) == 2;
  if (has_both) {
    c.offer(Stage::misread, "directions-mixed", {"gives each direction the other's weights"},
            changing(n, {1, 2, 3, 7},
                     [](const Tensor& t, size_t) { return with_blocks(t, 0, {1, 0}); }));
    c.offer(Stage::misread, "directions-mixed", {"uses the forward weights for both directions"},
            changing(n, {1, 2, 3, 7},
                     [](const Tensor& t, size_t) { return with_blocks(t, 0, {0, 0}); }));
  }
  if (!n.results[0]) return;
  c.offer(Stage::misread, "directions-mixed",
          {"leaves the reverse direction's `Y` in the order in which it is computed"},
          [=](Program& p) {
            p.change_result(at, 0, [&](const Tensor& y) {
              Ints words =
                  words_of(along(y, time, [](int64_t i, int64_t size) { return size - 1 - i; }));
              const Ints forward = words_of(y);
              const int64_t step = dense_strides(y.shape())[time + 1];
              for (int64_t i = 0; has_both && i < std::ssize(words); ++i) {
                if (i / step % 2 == 0) words[i] = forward[i];
              }
              return tensor_of_words(y.dtype(), y.shape(), words);
            });
          });
}

// Reorders an axis of the first operand, and the same axis of the result back again.
Edit::Apply regrouping(const NodeFacts& n, int64_t axis, int64_t items, int64_t rows) {
  return [=, at = n.index](Program& p) {
    const auto width = [&](const Tensor& t) {
      return axis < t.rank() ? t.shape()[axis] / items : 0;
    };
    p.change_operand(at, 0,
                     [&](const Tensor& t) { return regrouped(t, axis, items / rows, width(t)); });
    p.change_result(at, 0, [&](const Tensor& t) { return regrouped(t, axis, rows, width(t)); });
  };
}

// The causal mask as a bias, with its diagonal `lead` keys to the right.
void mask_causally(Program& p, size_t at, const std::function<int64_t(int64_t, int64_t)>& lead) {
  const auto length = [&](size_t i) {
    const Tensor t = p.operand(at, i);
    return t && t.rank() >= 3 ? t.shape().end()[-2] : 0;
  };
  const int64_t queries = length(0);
  const int64_t keys = length(1) + length(4);
  if (queries == 0 || keys == 0) does_not_apply();
  const sw_dtype dtype = p.operand(at, 0).dtype();
  const Tensor own = p.operand(at, 3);
  const bool is_bool = !own || own.dtype() == SW_BOOL;
  Numbers mask(queries * keys);
  for (int64_t i = 0; i < queries * keys; ++i) {
    const bool is_seen = i % keys <= i / keys + lead(keys - queries, length(4));
    mask[i] = is_bool ? (is_seen ? 1 : 0) : is_seen ? 0 : -infinity;
  }
  std::string name = p.add(tensor_of(is_bool ? sw_dtype{SW_BOOL} : dtype, {queries, keys}, mask));
  if (own)
    name = p.add(onnx::Node{is_bool ? "And" : "Add", {name, p.definition().nodes[at].inputs[3]}});
  onnx::Node& node = p.edit(at);
  node.attributes.erase("is_causal");
  node.inputs.resize(std::max<size_t>(node.inputs.size(), 4));
  node.inputs[3] = name;
}

void offer_attention(Catalogue& c, const NodeFacts& n) {
  if (!n.has(0) || !n.has(1)) return;
  const bool is_split = n.operands[0].rank() == 4 && n.operands[1].rank() == 4;
  const int64_t heads =
      is_split ? n.operands[0].shape()[1] : n.integer("q_num_heads", n.integer("num_heads", 1));
  const int64_t shared = is_split ? n.operands[1].shape()[1] : n.integer("kv_num_heads", heads);
  if (shared > 1 && heads > shared) {
    c.offer(Stage::misread, "tiled-not-repeated",
            {"the key and value heads", "head h gets the one at h modulo their count"},
            regrouping(n, is_split ? 1 : 2, heads, shared));
  }
  if (n.role(1) == "weights") {
    for (const Ints& order : other_orders(3)) {
      c.offer(Stage::misread, "blocks-misordered",
              {"the projections", in_order("QKV", inverse_of(order)), "Q, K, V"},
              changing(n, {1, 2},
                       [order](const Tensor& t, size_t) { return with_blocks(t, -1, order); }));
    }
  }
  if (const auto bias = n.operand_named("bias")) {
    for (int64_t part = 0; part < 3; ++part) {
      Ints kept = {0, 1, 2};
      kept[part] = -1;
      c.offer(Stage::misread, "operand-ignored",
              {fmt::format("{}'s part of {}", "QKV"[part], c.operand_text(n, *bias))},
              changing(n, {*bias},
                       [kept](const Tensor& t, size_t) { return with_blocks(t, -1, kept); }));
    }
  }
  if (n.integer("is_causal", 0) == 0) return;
  const std::pair<const char*, int64_t (*)(int64_t, int64_t)> alignments[] = {
      {"at the top left, as if there were no earlier keys",
       [](int64_t, int64_t) { return int64_t{0}; }},
      {"at the bottom right, so that the last query sees the last key",
       [](int64_t extra, int64_t) { return extra; }},
      {"one key too late, so that a query sees the next key",
       [](int64_t, int64_t past) { return past + 1; }},
      {"one key too early, so that a query does not see its own key",
       [](int64_t, int64_t past) { return past - 1; }}};
  for (const auto& alignment : alignments) {
    c.offer(Stage::misread, "causal-mask-misaligned/how", {alignment.first},
            [at = n.index, lead = alignment.second](Program& p) { mask_causally(p, at, lead); });
  }
}

void offer_blocks(Catalogue& c, const NodeFacts& n) {
  const int64_t block = n.integer("block_size", 0);
  if (block < 2 || !n.has(0) || n.operands[0].rank() == 0) return;
  const Shape shape = n.operands[0].shape();
  const int64_t axis = (n.integer("axis", 1) + std::ssize(shape)) % std::ssize(shape);
  if (axis < 0 || shape[axis] <= block || shape[axis] % block != 0) return;
  c.offer(Stage::misread, "tiled-not-repeated",
          {"the blocks' scales", "element i gets the one at i modulo their count"},
          regrouping(n, axis, shape[axis], shape[axis] / block));
}

void offer_repeats(Catalogue& c, const NodeFacts& n) {
  c.offer(Stage::misread, "tiled-not-repeated/reverse", {}, [at = n.index](Program& p) {
    const Tensor repeats = p.operand(at, 1);
    if (!repeats) does_not_apply();
    p.change_result(at, 0, [&](Tensor y) {
      int64_t axis = 0;
      for (const int64_t times : words_of(repeats)) y = regrouped(y, axis++, times);
      return y;
    });
  });
}

// What lies past the data's end may be read as zeros, as the edge, or as the other end.
void offer_shifted_slices(Catalogue& c, const NodeFacts& n) {
  for (int64_t axis = 0; n.has(0) && axis < n.operands[0].rank(); ++axis) {
    for (const int64_t by : {-1, 1}) {
      const std::function<int64_t(int64_t, int64_t)> sources[] = {
          [by](int64_t i, int64_t) { return i + by; },
          [by](int64_t i, int64_t size) { return std::clamp<int64_t>(i + by, 0, size - 1); },
          [by](int64_t i, int64_t size) { return (i + by + size) % size; }};
      for (const auto& source : sources) {
        const char* side = by < 0 ? "lower" : "higher";
        c.offer(
             Stage::misread, "slice-start-off-by-one", {side},
             changing(n, {0},
                      [axis, source](const Tensor& t, size_t) { return along(t, axis, source); }))
            .arguments[1] = std::to_string(axis);
      }
    }
  }
}

// A norm divides a row by the root of a sum that has overflowed, so it is as if the row were zeros.
Tensor without_overflowing_rows(const Tensor& tensor, int64_t length, bool centres, bool sums) {
  Numbers x = numbers_of(tensor);
  for (auto start = x.begin(); length > 0 && x.end() - start >= length; start += length) {
    const std::span row(start, start + length);
    double mean = 0;
    for (const double value : row) mean += centres ? value / static_cast<double>(length) : 0;
    double size = 0;
    for (const double value : row) {
      const double square = (value - mean) * (value - mean);
      size = sums ? size + square : std::max(size, square);
    }
    if (std::isinf(Format::of(SW_F16).nearest(size))) std::ranges::fill(row, 0);
  }
  return tensor_of(tensor.dtype(), tensor.shape(), x);
}

void offer_narrow_squares(Catalogue& c, const NodeFacts& n) {
  if (!n.has(0) || n.operands[0].dtype() != SW_F16 || n.operands[0].rank() == 0) return;
  const Shape shape = n.operands[0].shape();
  const int64_t rank = std::ssize(shape);
  const int64_t axis = n.is("InstanceNormalization") ? 2
                       : n.is("GroupNormalization")  ? 1
                                                     : (n.integer("axis", -1) + rank) % rank;
  if (axis < 0 || axis > rank) return;
  const int64_t length = element_count({shape.begin() + axis, shape.end()}) /
                         std::max<int64_t>(n.integer("num_groups", 1), 1);
  const bool centres = !n.is(
      "RMSNormalization SimplifiedLayerNormalization SkipSimplifiedLayerNormalization "
      "LpNormalization");
  for (const bool sums : {true, false}) {
    c.offer(Stage::plain, "accumulates-in-f16/squares", {},
            [=, at = n.index, skips = n.role(1) == "skip"](Program& p) {
              if (skips) {
                const onnx::Names names = p.definition().nodes[at].inputs;
                if (names.size() < 2) does_not_apply();
                p.change_operand(
                    at, 1, [](const Tensor& t) { return mapped(t, [](double) { return 0; }); });
                const std::string sum = p.add(onnx::Node{"Add", {names[0], names[1]}});
                p.edit(at).inputs[0] = sum;
              }
              p.change_operand(at, 0, [&](const Tensor& t) {
                return without_overflowing_rows(t, length, centres, sums);
              });
            })
        .may_give_constant = true;
  }
}

// SAME padding by a formula that leaves something out. The end gets all that the shape needs.
void offer_same_padding(Catalogue& c, const NodeFacts& n) {
  const auto attribute = [&](const char* name) {
    return n.node.attributes.contains(name) ? n.node.attributes.at(name) : onnx::AttributeValue();
  };
  const onnx::AttributeValue mode = attribute("auto_pad");
  const auto* text = std::get_if<std::string>(&mode);
  if (text == nullptr || !text->starts_with("SAME") || !n.has(0) || !n.results[0]) return;
  const Shape in = n.operands[0].shape();
  const Shape out = n.results[0].shape();
  const auto size_along = [&](const char* name, size_t axis, int64_t absent) {
    const onnx::AttributeValue list = attribute(name);
    return std::holds_alternative<Ints>(list) ? std::get<Ints>(list).at(axis - 2) : absent;
  };
  Ints skipped(in.size());
  for (size_t axis = 2; axis < in.size(); ++axis) {
    const int64_t taps =
        size_along("kernel_shape", axis, n.has(1) ? n.operands[1].shape()[axis] : 1);
    const int64_t total = (out[axis] - 1) * size_along("strides", axis, 1) +
                          (taps - 1) * size_along("dilations", axis, 1) + 1 - in[axis];
    skipped[axis] = std::max<int64_t>(-(*text == "SAME_UPPER" ? total : total + 1) / 2, 0);
  }
  c.offer(Stage::misread, "same-padding-miscounted",
          {n.owner + "`auto_pad`", "it could be negative, and so skips the input's start"},
          changing(n, {0}, [skipped](Tensor t, size_t) {
            for (int64_t axis = 2; axis < std::ssize(skipped); ++axis)
              t = along(t, axis, [&](int64_t i, int64_t) { return i + skipped[axis]; });
            return t;
          }));
  for (const bool dilates : {false, true}) {
    Ints pads(2 * (in.size() - 2));
    for (size_t axis = 2; axis < in.size(); ++axis) {
      const int64_t taps =
          size_along("kernel_shape", axis, n.has(1) ? n.operands[1].shape()[axis] : 1);
      const int64_t reach = (taps - 1) * size_along("dilations", axis, 1);
      const int64_t spare = (out[axis] - 1) * size_along("strides", axis, 1) + 1 - in[axis];
      const int64_t total = std::max<int64_t>(dilates ? reach : spare + taps - 1, 0);
      pads[axis - 2] = *text == "SAME_UPPER" ? total / 2 : total - total / 2;
      pads[axis - 4 + in.size()] = std::max<int64_t>(spare + reach - pads[axis - 2], 0);
    }
    c.offer(Stage::misread, "same-padding-miscounted",
            {n.owner + "`auto_pad`", dilates ? "the strides were 1" : "there were no dilations"},
            [at = n.index, pads](Program& p) {
              p.edit(at).attributes.erase("auto_pad");
              p.edit(at).attributes["pads"] = pads;
            })
        .may_keep_shape = true;
  }
}

void offer_mirrored_window(Catalogue& c, const NodeFacts& n) {
  c.offer(Stage::misread, "window-off-centre", {}, [at = n.index](Program& p) {
    const auto mirrored = [](const Tensor& t) {
      return along(t, 1, [](int64_t i, int64_t size) { return size - 1 - i; });
    };
    p.change_operand(at, 0, mirrored);
    p.change_result(at, 0, mirrored);
  });
}

void offer_channel_indices(Catalogue& c, const NodeFacts& n) {
  if (n.results.size() < 2 || !n.has(0)) return;
  c.offer(Stage::misread, "indices-per-channel", {n.result_text(1)}, [at = n.index](Program& p) {
    const Shape shape = p.operand(at, 0).shape();
    const int64_t plane = std::max<int64_t>(element_count({shape.begin() + 2, shape.end()}), 1);
    p.change_result(at, 1, [&](const Tensor& t) {
      return mapped_words(t, [&](int64_t i) { return i % plane; });
    });
  });
}

void offer_uneven_splits(Catalogue& c, const NodeFacts& n) {
  if (!n.has(0) || n.has(1) || n.operands[0].rank() == 0) return;
  const int64_t rank = n.operands[0].rank();
  const int64_t size = n.operands[0].shape()[(n.integer("axis", 0) + rank) % rank];
  const int64_t parts = std::ssize(n.results);
  for (const bool spreads : {false, true}) {
    Ints sizes(parts, size / parts);
    for (int64_t i = 0; i < size % parts; ++i) ++sizes[spreads ? i : parts - 1];
    c.offer(Stage::misread, "split-uneven",
            {spreads ? "the first parts get one more each" : "the last part is the largest"},
            [at = n.index, sizes](Program& p) {
              const std::string split = p.add(Tensor::of({std::ssize(sizes)}, sizes));
              p.edit(at).attributes.erase("num_outputs");
              p.edit(at).inputs = {p.edit(at).inputs[0], split};
            });
  }
}

void offer_absent_zero_points(Catalogue& c, const NodeFacts& n) {
  if (n.has(3)) return;
  c.offer(Stage::misread, "operand-misread",
          {n.owner + "absent `zero_points`", "as 0, and not as the middle of the range"},
          [at = n.index](Program& p) {
            const std::string zeros = p.add(mapped(p.operand(at, 2), [](double) { return 0; }));
            p.edit(at).inputs.resize(std::max<size_t>(p.edit(at).inputs.size(), 4));
            p.edit(at).inputs[3] = zeros;
          });
}

}  // namespace

void offer_structures(Catalogue& c) {
  for (const NodeFacts& n : c.nodes) {
    if (n.is("RNN GRU LSTM")) {
      offer_gates(c, n);
      offer_directions(c, n);
    }
    if (has_part(n.node.op_type, "Attention")) offer_attention(c, n);
    if (n.is("QuantizeLinear DequantizeLinear")) offer_blocks(c, n);
    if (n.is("Conv ConvInteger FusedConv MaxPool AveragePool LpPool")) offer_same_padding(c, n);
    if (n.is("LRN")) offer_mirrored_window(c, n);
    if (n.is("MaxPool")) offer_channel_indices(c, n);
    if (n.is("Split")) offer_uneven_splits(c, n);
    if (n.is("MatMulNBits GatherBlockQuantized")) offer_absent_zero_points(c, n);
    if (n.is("Tile")) offer_repeats(c, n);
    if (n.is("Slice")) offer_shifted_slices(c, n);
    if (has_part(n.node.op_type, "Normalization") && !n.is("BatchNormalization"))
      offer_narrow_squares(c, n);
  }
}

}  // namespace samewise::conformance::nearby
