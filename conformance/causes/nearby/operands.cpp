// Edits that misread an operand of any op, by its type, its shape and its name in the schema.
#include <numeric>

#include "conformance/causes/nearby/arrange.hpp"
#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

struct Operand {
  Catalogue& c;
  const NodeFacts& n;
  size_t index;
  const Tensor& tensor = n.operands[index];
  std::string role = n.role(index);
  std::string text = c.operand_text(n, index);

  Edit& offer(const char* cause, const std::string& how, Program::Change change,
              Stage stage = Stage::misread) const {
    return c.offer(stage, cause, {text, how},
                   [at = n.index, i = index, change = std::move(change)](Program& p) {
                     p.change_operand(at, i, change);
                   });
  }
  void offer_each(const char* cause, const std::string& how, double (*change)(double)) const {
    offer(cause, how, [change](const Tensor& t) { return mapped(t, change); });
  }
  void offer_order(const std::string& how, Program::Change change,
                   Stage stage = Stage::misread) const {
    offer("operand-reordered", how, std::move(change), stage).reorders = true;
  }
  bool is_mask() const { return has_part(role, "mask"); }
  // It holds a weight for each channel or the like, and is not what the op works on.
  bool is_parameter() const { return index > 0 || tensor.count() < n.results[0].count(); }
};

Tensor as_type(const Tensor& tensor, sw_dtype dtype) {
  return tensor_of_words(dtype, tensor.shape(), words_of(tensor));
}

void offer_masks(const Operand& x) {
  const sw_dtype dtype = x.tensor.dtype();
  const auto inverted = [](double value) { return value == 0 ? 1.0 : 0.0; };
  if (dtype == SW_BOOL || (x.is_mask() && is_integer(dtype) && x.tensor.rank() > 1)) {
    x.offer_each("mask-inverted", x.is_mask() ? ": true is taken as hidden, and false as seen" : "",
                 inverted);
  }
  if (x.role != "attn_mask" || !x.n.has(0)) return;
  if (dtype == SW_BOOL) {
    x.offer("mask-misread", "as 0 and 1 that are added to the scores, though it is bool",
            [to = x.n.operands[0].dtype()](const Tensor& t) { return converted(t, to); });
  } else {
    x.offer("mask-misread", "as bool, though it is to be added to the scores", [](const Tensor& t) {
      return tensor_of(SW_BOOL, t.shape(),
                       mapped(numbers_of(t), [](double value) { return value != 0; }));
    });
  }
}

void offer_signs(const Operand& x) {
  const sw_dtype dtype = x.tensor.dtype();
  const int64_t bits = x.c.program.packed_bits(x.n.node.inputs[x.index]);
  const sw_dtype other = is_signed(dtype) ? SW_U8 : SW_I8;
  const int64_t width = bits != 0 ? bits : 8;
  const std::string how =
      is_signed(dtype) ? fmt::format("as unsigned: it does not extend the sign of int{}", width)
                       : fmt::format("as signed, though it is uint{}", width);
  const auto misread = [other](const Tensor& t) { return as_type(t, other); };
  // Most ops want a zero point of the data's own type.
  std::vector<size_t> with_zero_points = {x.index};
  for (size_t i = x.index + 1; i < x.n.operands.size(); ++i) {
    if (!x.n.has(i) || x.n.operands[i].dtype() != dtype || !has_part(x.n.role(i), "zero_point"))
      continue;
    if (!has_part(x.role, "zero_point")) with_zero_points.push_back(i);
  }
  for (size_t last = 1; last < with_zero_points.size(); ++last) {
    x.c.offer(
        Stage::misread, "signedness-misread/operand", {x.text, how},
        [at = x.n.index, pair = std::array{x.index, with_zero_points[last]}, misread](Program& p) {
          for (const size_t i : pair) p.change_operand(at, i, misread);
        });
  }
  x.offer("signedness-misread/operand", how, misread);
  if (bits != 0 || !x.n.is("DequantizeLinear") || !x.n.has(2)) return;
  x.c.offer(Stage::misread, "signedness-misread/operand", {x.text, how},
            [at = x.n.index, own = x.index, misread](Program& p) {
              for (const size_t i : {0, 2}) {
                p.change_operand(at, i, [&](const Tensor& t) {
                  return as_type(i == own ? misread(t) : t, SW_I16);
                });
              }
            });
}

void offer_integers(const Operand& x) {
  const sw_dtype dtype = x.tensor.dtype();
  const auto offer = [&](const char* cause, const char* how, int64_t (*change)(int64_t)) {
    x.offer(cause, how, [change](const Tensor& t) { return mapped_words(t, change); });
  };
  if (bit_width(dtype) == 8) offer_signs(x);
  if (x.c.program.packed_bits(x.n.node.inputs[x.index]) == 4) {
    x.offer("nibbles-swapped", "", [](const Tensor& t) {
      return with_shape(
          along(with_shape(t, {t.count()}), 0, [](int64_t i, int64_t) { return i ^ 1; }),
          t.shape());
    });
  } else if (dtype == SW_U8 && x.n.is("MatMulNBits GatherBlockQuantized")) {
    offer("nibbles-swapped", "", [](int64_t byte) { return byte >> 4 | (byte & 15) << 4; });
    offer("signedness-misread/operand", "as signed 4-bit numbers",
          [](int64_t byte) { return byte ^ 0x88; });
  }
  if (bit_width(dtype) == 64) {
    offer("integers-narrowed/operand", "",
          [](int64_t word) { return int64_t{static_cast<int32_t>(word)}; });
  }
  if (bit_width(dtype) == 16 && x.n.is("DequantizeLinear")) {
    offer("operand-misread", "as 8 bits", [](int64_t word) { return word & 255; });
  }
  const bool counts = has_part(x.role, "indices") || has_part(x.role, "_ids") ||
                      has_part(x.role, "len") || is_among(x.role, "k target labels I mask_index");
  if (!counts) return;
  offer("negative-index-mishandled/operand", "takes them as 0",
        [](int64_t i) { return std::max<int64_t>(i, 0); });
  offer("negative-index-mishandled/operand", "drops their sign",
        [](int64_t i) { return i == INT64_MIN ? i : std::abs(i); });
  if (x.n.is("OneHot")) {
    offer("negative-index-mishandled/operand", "gives a row that is all off for them",
          [](int64_t i) { return i < 0 ? int64_t{INT32_MAX} : i; });
  }
  x.offer_each("operand-misread", "as one more than it is", [](double i) { return i + 1; });
  x.offer_each("operand-misread", "as one less than it is", [](double i) { return i - 1; });
  if (x.role == "k") x.offer_each("operand-misread", "negated", [](double i) { return -i; });
}

// Only where the role gives the change a meaning: to double a factor would just double the result.
void offer_arithmetic(const Operand& x) {
  if (!x.is_parameter()) return;
  const bool is_added = has_part(x.role, "zero_point") || has_part(x.role, "bias") ||
                        has_part(x.role, "mean") || (x.n.is("Add Sub") && x.c.is_group()) ||
                        (x.index > 1 && is_among(x.role, "B C Z beta attn_mask sin_cache")) ||
                        is_among(x.role, "skip offset");
  if (is_added) {
    x.offer_each("operand-misread", "negated", [](double value) { return -value; });
    x.offer_each("applied-twice/operand", "", [](double value) { return 2 * value; });
  }
  const bool multiplies = has_part(x.role, "scale") || (x.n.is("Mul Div") && x.c.is_group()) ||
                          is_among(x.role, "Scale gamma slope input_var var");
  if (!multiplies || !is_float(x.tensor.dtype())) return;
  x.offer_each("operand-misread", "as its reciprocal", [](double value) { return 1 / value; });
  x.offer_each("applied-twice/operand", "", [](double value) { return value * value; });
  x.offer_each("operand-misread", "as its square root",
               [](double value) { return std::sqrt(value); });
  x.offer_each("operand-misread", "without its sign", [](double value) { return std::abs(value); });
  x.offer_each("operand-misread", "as one more than it is", [](double value) { return value + 1; });
}

void offer_nans(const Operand& x) {
  if (std::ranges::none_of(numbers_of(x.tensor), is_nan)) return;
  x.offer_each("nan-replaced", "0", [](double value) { return std::isnan(value) ? 0 : value; });
  x.offer_each("nan-replaced", "less than any number",
               [](double value) { return std::isnan(value) ? -infinity : value; });
  x.offer_each("nan-replaced", "greater than any number",
               [](double value) { return std::isnan(value) ? infinity : value; });
}

void offer_first_for_all(const Operand& x) {
  const auto first = [](int64_t, int64_t) { return 0; };
  if (x.is_parameter()) {
    x.offer("first-reused", "element",
            [](const Tensor& t) { return picked(t, t.shape(), Ints(t.count(), 0)); });
  }
  const Shape shape = x.tensor.shape();
  for (int64_t axis = 0; axis < x.tensor.rank() && x.is_parameter(); ++axis) {
    if (shape[axis] == 1 || shape[axis] == x.tensor.count()) continue;
    x.offer("first-reused", fmt::format("slice along axis {}", axis),
            [axis, first](const Tensor& t) { return along(t, axis, first); });
  }
  const int64_t rank = x.tensor.rank();
  const auto offer_range = [&](const std::string& what, int64_t begin, int64_t end) {
    const auto is_long = [](int64_t size) { return size > 1; };
    if (std::count_if(shape.begin() + begin, shape.begin() + end, is_long) < 2) return;
    x.offer("first-reused", what, [=](Tensor t) {
      for (int64_t axis = begin; axis < end; ++axis) t = along(t, axis, first);
      return t;
    });
  };
  for (int64_t axis = 1; axis < rank && x.is_parameter(); ++axis) {
    const bool is_kernel = axis == 2 && has_part(x.n.node.op_type, "Conv");
    offer_range(
        is_kernel ? "tap of each kernel" : fmt::format("slice along the axes from {} on", axis),
        axis, rank);
    offer_range(fmt::format("slice along the axes before {}", axis), 0, axis);
  }
  if (!x.is_parameter() && rank > 1 && shape[0] > 1 && x.n.operands.size() > 1) {
    x.offer(
        "first-reused", "slice along axis 0",
        [first](const Tensor& t) { return along(t, 0, first); }, Stage::far);
  }
}

// An offset that is left out or miscounted, where an operand has a part for each group or head.
void offer_parts(const Operand& x) {
  const Shape shape = x.tensor.shape();
  const int64_t groups =
      x.n.integer("group", x.n.integer("num_groups", x.n.integer("num_heads", 1)));
  const char* part = x.n.node.attributes.contains("num_heads") ? "head's part" : "group's part";
  const int64_t axis = x.is_parameter() ? 0 : 1;
  if (groups > 1 && axis < std::ssize(shape) && shape[axis] % groups == 0) {
    if (shape[axis] > groups || !x.is_parameter())
      x.offer("first-reused", part,
              [=](const Tensor& t) { return with_blocks(t, axis, Ints(groups, 0)); });
    for (const bool is_inverse : {false, true}) {
      x.offer_order("with its groups interleaved", [=](const Tensor& t) {
        return regrouped(t, axis, is_inverse ? shape[axis] / groups : groups);
      });
    }
  }
  if (!x.is_parameter()) return;
  x.offer("first-reused/last", "",
          [](const Tensor& t) { return picked(t, t.shape(), Ints(t.count(), t.count() - 1)); });
  if (std::ranges::max(shape) != x.tensor.count()) return;
  for (int64_t period = 2; period <= std::min<int64_t>(x.tensor.count() / 2, 16); ++period) {
    if (x.tensor.count() % period != 0) continue;
    x.offer(
        "first-reused", fmt::format("run of {} elements", period),
        [period](const Tensor& t) {
          Ints sources(t.count());
          for (int64_t i = 0; i < t.count(); ++i) sources[i] = i % period;
          return picked(t, t.shape(), sources);
        },
        Stage::far);
  }
}

void offer_layouts(const Operand& x) {
  const int64_t rank = x.tensor.rank();
  const Shape shape = x.tensor.shape();
  const auto offer = [&](const char* how, const Ints& order) {
    const Shape moved = list_of(order, [&](int64_t axis) { return shape[axis]; });
    x.offer_order(how,
                  [order](const Tensor& t) { return with_shape(with_axes(t, order), t.shape()); });
    if (moved == shape && order == inverse_of(order)) return;
    x.offer_order(how, [order, moved](const Tensor& t) {
      return with_axes(with_shape(t, moved), inverse_of(order));
    });
  };
  Ints usual(rank);
  std::iota(usual.begin(), usual.end(), 0);
  const auto swapping = [&](int64_t a, int64_t b) {
    Ints order = usual;
    std::swap(order[a], order[b]);
    return order;
  };
  if (rank >= 2)
    offer(rank == 2 ? "transposed" : "with its last two axes swapped",
          swapping(rank - 2, rank - 1));
  if (rank >= 3) offer("with its first two axes swapped", swapping(0, 1));
  if (rank >= 4) {
    offer("with its axes 1 and 2 swapped", swapping(1, 2));
    std::rotate(usual.begin() + 1, usual.begin() + 2, usual.end());
    offer("as if its channels came last", usual);
  }
  if (!x.is_parameter()) return;
  const auto backward = [](int64_t i, int64_t size) { return size - 1 - i; };
  if (rank >= 3 && has_part(x.n.node.op_type, "Conv")) {
    x.offer_order("flipped along its spatial axes", [backward](Tensor t) {
      for (int64_t axis = 2; axis < t.rank(); ++axis) t = along(t, axis, backward);
      return t;
    });
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) continue;
    x.offer_order(fmt::format("backward along axis {}", axis),
                  [axis, backward](const Tensor& t) { return along(t, axis, backward); });
  }
  if (rank == 0 || shape.back() < 3) return;
  if (shape.back() % 2 == 0) {
    x.offer_order("with its halves swapped",
                  [](const Tensor& t) { return with_blocks(t, -1, {1, 0}); });
  }
  if (x.role == "rois") {
    x.offer_order("with x and y swapped",
                  [](const Tensor& t) { return with_blocks(t, -1, {1, 0}, 2); });
  }
}

// A vector that is broadcast along one axis, laid along another.
void offer_broadcasts(const Operand& x) {
  const Shape shape = x.tensor.shape();
  const int64_t count = x.tensor.count();
  if (shape.empty() || std::ranges::max(shape) != count) return;
  // A fusion moves a factor or a bias to the node that makes the output.
  const Shape whole = x.c.program.value(x.c.program.definition().outputs[0].name).shape();
  for (int64_t axis = 0; axis < std::ssize(whole) && whole.size() > 1; ++axis) {
    if (whole[axis] != count) continue;
    Shape laid(whole.size() - axis, 1);
    laid[0] = count;
    if (laid == shape) continue;
    x.offer("broadcast-misaligned/operand", std::to_string(axis),
            [laid](const Tensor& t) { return with_shape(t, laid); });
  }
}

void offer_operand_mix_ups(Catalogue& c, const NodeFacts& n, size_t i, size_t j) {
  if (!n.has(i) || !n.has(j) || n.operands[i].dtype() != n.operands[j].dtype()) return;
  const bool are_alike = n.operands[i].shape() == n.operands[j].shape();
  if (!are_alike && n.operands.size() > 3) return;
  const size_t at = n.index;
  const auto names_of = [at, i, j](Program& p) -> onnx::Names& {
    if (std::max(i, j) >= p.edit(at).inputs.size()) does_not_apply();
    return p.edit(at).inputs;
  };
  const std::array<std::string, 4> words = {c.operand_text(n, j), c.operand_text(n, i)};
  if (j < i && !n.is("Add Mul Sum Mean")) {
    c.offer(Stage::misread, "operands-swapped/named", words, [=](Program& p) {
       std::swap(names_of(p)[i], names_of(p)[j]);
     }).may_give_constant = n.is("Clip") && j > 0;
  }
  if (are_alike)
    c.offer(Stage::far, "operand-replaced", words,
            [=](Program& p) { names_of(p)[i] = names_of(p)[j]; });
}

void offer_results(Catalogue& c, const NodeFacts& n) {
  const size_t at = n.index;
  for (size_t k = 1; k < std::min<size_t>(n.results.size(), 6); ++k) {
    if (!n.results[k]) continue;
    for (size_t j = 0; j < k; ++j) {
      if (!n.results[j] || !have_same_type_and_shape(n.results[j], n.results[k])) continue;
      c.offer(Stage::misread, "results-swapped", {n.result_text(j), n.result_text(k)},
              [at, j, k](Program& p) {
                if (k >= p.edit(at).outputs.size()) does_not_apply();
                std::swap(p.edit(at).outputs[j], p.edit(at).outputs[k]);
              });
    }
    if (!has_part(n.node.op_type, "Normalization") || !is_float(n.results[k].dtype())) continue;
    for (const auto& [how, power] : {std::pair("its reciprocal", -1.0),
                                     {"its reciprocal squared", -2.0},
                                     {"its square", 2.0}}) {
      c.offer(Stage::misread, "result-misread", {n.result_text(k), how},
              [at, k, exponent = power](Program& p) {
                p.change_result(at, k, [&](const Tensor& t) {
                  return mapped(t, [&](double x) { return std::pow(x, exponent); });
                });
              });
    }
  }
}

}  // namespace

void offer_operands(Catalogue& c) {
  for (const NodeFacts& n : c.nodes) {
    if (n.results.empty() || !n.results[0]) continue;
    const size_t count = std::min<size_t>(n.operands.size(), 18);
    for (size_t i = 0; i < count; ++i) {
      if (!n.has(i) || n.operands[i].count() == 0 || acts_as_attribute(n, i)) continue;
      const Operand x{c, n, i};
      offer_masks(x);
      // What another node made is changed by the edits of that node.
      if (c.maker_of(n.node.inputs[i]) != nullptr) continue;
      if (is_integer(x.tensor.dtype())) offer_integers(x);
      offer_arithmetic(x);
      offer_nans(x);
      if (x.tensor.count() == 1) continue;
      offer_parts(x);
      offer_first_for_all(x);
      offer_broadcasts(x);
      offer_layouts(x);
    }
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < count; ++j) {
        if (i != j) offer_operand_mix_ups(c, n, i, j);
      }
    }
    offer_results(c, n);
  }
}

}  // namespace samewise::conformance::nearby
