// reduce, mean, cumulative, arg_reduce, sort and top_k.
#include <samewise/onnx/model.hpp>

#include "conformance/cases/op_cases.hpp"
#include "conformance/judge/groups.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

struct ReducedShape {
  const char* name;
  Shape shape;
  Ints axes;
};

// The first two, a contiguous axis and a strided one, get every kind of data.
const std::vector<ReducedShape>& reduced_shapes() {
  static const std::vector<ReducedShape> shapes = {{"rows", {67, 35}, {1}},
                                                   {"columns", {35, 67}, {0}},
                                                   {"middle", {3, 5, 19}, {1}},
                                                   {"short", {19, 3}, {1}},
                                                   {"square", {8, 8}, {0}},
                                                   {"one", {4, 1}, {1}},
                                                   {"no_terms", {3, 0}, {1}},
                                                   {"no_lines", {0, 3}, {1}},
                                                   {"vector", {600}, {0}},
                                                   {"long", {2, 40001}, {1}},
                                                   {"many", {1031, 70}, {1}},
                                                   {"tall", {1031, 70}, {0}},
                                                   {"outer", {3, 4, 19}, {0, 2}},
                                                   {"image", {2, 5, 7, 7}, {2, 3}},
                                                   {"all", {3, 4, 19}, {0, 1, 2}},
                                                   {"no_axes", {3, 5}, {}},
                                                   {"scalar", {}, {}}};
  return shapes;
}

ValueList plus_infinity(sw_dtype dtype) { return value_list(dtype, {infinity}); }

// Neighbouring integers that a float cannot tell apart.
Data large_neighbours() {
  return {"near_the_limit", [](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            Ints words(element_count(shape));
            const int64_t base = (int64_t{1} << (bit_width(dtype) - 2)) - 8;
            for (int64_t& word : words) word = base + random.between(0, 15);
            return tensor_of_words(dtype, shape, words);
          }};
}

// Each 35th or 67th element, so one in each line, is not zero, and has a full mantissa.
double single_term(const Element& e) {
  const int64_t width = e.shape.back();
  return e.index % width == e.index / width % width ? e.random.uniform(1, 2) : 0;
}

// The partial sums leave the range of a 16-bit float, and come back.
double cancelling_term(const Element& e) {
  const int64_t place = e.shape[0] > e.shape[1] ? e.index % e.shape[1] : e.index / e.shape[1];
  return place == 34 ? e.random.between(1, 9) : place < 17 ? 49152 : -49152;
}

double factor_near_one(const Element& e) {
  const double spread = element_count(e.shape) > 10000 ? 0.001 : 0.1;
  const double sign = e.random.sign();
  return sign * std::exp(spread * e.random.bell());
}

// A head start for each of up to 64 lanes stands in for the first 2^30 terms.
double stalling_term(const Element& e) {
  return e.index < 64 ? 1 / Format::of(e.dtype).roundoff() : 1;
}

std::vector<Data> sum_data(sw_dtype dtype) {
  if (!is_float(dtype)) return {data::with("limits", limits, 20), large_neighbours()};
  return {
      data::positive(),
      {"integers", whole_numbers(100, 250)},
      {"single_term", by_element(single_term)},
      {"narrow_overflow", by_element(cancelling_term)},
      data::with(
          "wide_range",
          [](sw_dtype type) { return value_list(type, {type == SW_F16 ? 4096 : 1e8}); }, 40),
      data::with("nan", nans, 70),
      data::with("infinities", infinities, 40),
      data::only("subnormals", [](sw_dtype type) { return ValueList{1, 3, subnormals(type)[0]}; })};
}

std::vector<Data> product_data(sw_dtype dtype) {
  if (!is_float(dtype)) return {{"odd", repeating({3, 5, 7, 1, 11, 13, 9, 127})}};
  return {data::with("nan", nans, 70),
          data::with("zeros", zeros, 70),
          {"narrow_overflow", repeating({256, 512, 0x1p-8, 0x1p-9, -1})}};
}

std::vector<Data> order_data(sw_dtype dtype) {
  if (dtype == SW_BOOL)
    return {{"rare", repeating({0, 0, 0, 0, 0, 0, 0, 1})},
            {"all", repeating({1})},
            {"none", repeating({0})}};
  if (!is_float(dtype)) {
    return {data::few_values(),
            data::negative(),
            data::with("limits", limits, 20),
            large_neighbours(),
            {"lowest", repeating({lowest(dtype)})},
            {"highest", repeating({highest(dtype)})}};
  }
  return {data::few_values(),
          data::with("nan", nans, 25),
          data::negative(),
          data::positive(),
          data::with("infinities", infinities, 15),
          data::only("zeros", zeros),
          data::only("subnormals", [](sw_dtype) { return ValueList{1, 2, 3, 5, 9, 0}; }),
          {"close", uniformly(1, 1 + 40 * Format::of(dtype).spacing(1))},
          data::only("minus_infinity", minus_infinity),
          data::only("plus_infinity", plus_infinity),
          data::only("all_nan", nans)};
}

struct ReductionCases : OpCases {
  // For an op without a "reduction", the one whose data suits it.
  int64_t implied = info().accuracy == SW_ACCURACY_SUM ? SW_REDUCE_SUM : SW_REDUCE_MAX;
  int64_t reduction = has_attribute("reduction") ? choice("reduction") : implied;
  bool is_running = has_attribute("exclusive");
  bool is_exclusive_or_reverse = choice("exclusive") != 0 || choice("reverse") != 0;
  bool is_sum = reduction == SW_REDUCE_SUM;
  bool is_common = !is_running || (is_sum && !is_exclusive_or_reverse);

  void add_all() const {
    const std::vector<ReducedShape>& shapes = reduced_shapes();
    if (!is_valid(spec(shapes[0]))) return;
    for (const ReducedShape& reduced : shapes) {
      if ((has_attribute("axis") && reduced.axes.size() != 1) || !is_valid(spec(reduced))) continue;
      const bool is_first = &reduced == shapes.data();
      const bool is_large = element_count(reduced.shape) > 10000;
      const bool is_empty = reduced.name == std::string_view("no_terms");
      if (!is_f32 && !is_first &&
          (!is_common || (is_large && bit_width(dtype) < 32 && !is_half(dtype))))
        continue;
      const bool is_quick =
          is_f32 ? is_common || (!is_large && is_sum) || is_first
                 : (is_first && (is_common || dtype == SW_I32)) || (is_empty && dtype == SW_I32);
      add(spec(reduced), plain(), is_quick);
      if (is_large && reduction >= SW_REDUCE_MAX && is_f32) {
        add(spec(reduced), data::few_values(), is_common);
        add(spec(reduced), data::with("nan", nans, 9000), is_common);
      }
    }
    add_kinds_of_data();
    if (is_f32) {
      add_each_storage(spec(shapes[2]), plain(), is_common);
    }
    if (is_sum && is_float(dtype) && is_common) add_long_sums();
    if (is_half(dtype) && reduction <= SW_REDUCE_PRODUCT) {
      NodeSpec widened = spec({"to_f32", {67, 35}, {1}});
      widened.attributes.back() = {"result_type", SW_F32};
      add(widened, plain(), !is_exclusive_or_reverse);
    }
  }

  NodeSpec spec(const ReducedShape& reduced) const {
    NodeSpec made{reduced.name, {{reduced.shape}}};
    if (has_attribute("axes")) {
      made.attributes.emplace_back("axes", reduced.axes);
    } else {
      made.attributes.emplace_back("axis", reduced.axes[0]);
    }
    if (has_attribute("k")) {
      const int64_t length = reduced.shape[reduced.axes[0]];
      made.attributes.emplace_back("k", length <= 5 ? length : length < 100 ? 5 : 40);
    } else if (has_attribute("result_type")) {
      made.attributes.emplace_back("result_type", dtype);
    }
    return made;
  }

  Data plain() const {
    if (reduction != SW_REDUCE_PRODUCT || !is_float(dtype)) return data::random();
    return {"random", by_element(factor_near_one)};
  }

  void add_kinds_of_data() const {
    const std::vector<Data> kinds = is_sum                           ? sum_data(dtype)
                                    : reduction == SW_REDUCE_PRODUCT ? product_data(dtype)
                                                                     : order_data(dtype);
    if (is_exclusive_or_reverse && !is_f32) return;
    for (size_t i = 0; i < kinds.size(); ++i) {
      const bool is_revealing = is_float(dtype) ? i < 2 || is_sum : bit_width(dtype) >= 32 && i < 4;
      add(spec(reduced_shapes()[0]), kinds[i],
          is_f32 ? !is_exclusive_or_reverse || i < 2 || is_sum : is_common && is_revealing);
      if (!is_float(dtype) && dtype != SW_I32) continue;
      add(spec(reduced_shapes()[1]), kinds[i], is_f32 && is_common);
      if (reduction < SW_REDUCE_MAX || i > 1) continue;
      add(spec(reduced_shapes()[3]), kinds[i], is_f32 && is_common);
      add(spec(reduced_shapes()[8]), kinds[i], is_f32 && is_common);
    }
  }

  // A running sum stalls once its spacing is twice the next term.
  void add_long_sums() const {
    const NodeSpec ones = spec({"long", {3, 5000}, {1}});
    add(ones, {"ones", repeating({1})});
    if (is_running || is_half(dtype)) return;
    const Data stalling{"stall", by_element(stalling_term)};
    add(spec({"very_long", {1 << 20}, {0}}), stalling, is_f32);
    if (!is_f32) return;
    add(spec({"very_tall", {1 << 18, 3}, {0}}), stalling, not_quick);
    exhaustive().add(spec({"2_to_the_25", {1 << 25}, {0}}), {"ones", repeating({1})}, not_quick);
  }
};

void add_reductions(const OpCases& cases) {
  for (const OpCases& variant : cases.variants("result_type")) ReductionCases{variant}.add_all();
}

double reduced_terms(const JudgedNode& judged) {
  return per(judged.value(0).count(), element_count(judged.shapes[0]));
}

Mask empty_means(const EvaluatedNode& e) {
  return Mask(e.result.count(), e.operands[0].count() == 0);
}

// ONNX gives NaN no place in an order, so one NaN leaves its whole line undefined.
Mask lines_with_nan(const EvaluatedNode& e) {
  return from_lines_with_nan(e.operands[0], e.node.integer("axis"), e.result);
}

// With sorted = 0, a TopK may give each line in any order, so long as values and indices stay in
// pairs. Gives the outputs with such lines in our order.
Tensors in_our_order(const Case& c, const Node& node, const Expectation& expectation,
                     const Tensors& outputs) {
  if (c.onnx_model.empty()) return outputs;
  const onnx::Model model = onnx::Model::parse(c.onnx_model, c.id);
  if (model.nodes().size() != 1 || model.nodes()[0].op_type != "TopK") return outputs;
  const auto& attributes = model.nodes()[0].attributes;
  const auto sorted = attributes.find("sorted");
  if (sorted == attributes.end() || std::get<int64_t>(sorted->second) != 0) return outputs;

  const std::vector<Ints> ours = list_of(list_of(expectation.outputs, &Expected::value), words_of);
  std::vector<Ints> theirs = list_of(outputs, words_of);
  const Rows lines(outputs[0].shape(), node.integer("axis"));
  const auto pairs_in = [&](const std::vector<Ints>& words, int64_t line) {
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (int64_t j = 0; j < lines.length; ++j) {
      pairs.emplace_back(words.front()[lines.index(line, j)], words.back()[lines.index(line, j)]);
    }
    std::ranges::sort(pairs);
    return pairs;
  };
  for (int64_t line = 0; line < lines.count; ++line) {
    if (pairs_in(ours, line) != pairs_in(theirs, line)) continue;
    for (size_t k = 0; k < outputs.size(); ++k) {
      for (int64_t j = 0; j < lines.length; ++j) {
        theirs[k][lines.index(line, j)] = ours[k][lines.index(line, j)];
      }
    }
  }
  Tensors ordered;
  for (size_t k = 0; k < outputs.size(); ++k) {
    ordered.push_back(tensor_of_words(outputs[k].dtype(), outputs[k].shape(), theirs[k]));
  }
  return ordered;
}

}  // namespace

OpFamily reduction_family() {
  using enum Property;
  return {{
      {SW_OP_REDUCE, add_reductions, sum_bound({.most_terms = reduced_terms, .is_blocked = true}),
       ordinary, may_overflow, open_at(nans_or_wraps)},
      {SW_OP_MEAN, add_reductions,
       sum_bound({.most_terms = reduced_terms, .is_blocked = true, .averages = true}), ordinary,
       no_overflow, open_at(empty_means)},
      {SW_OP_ARG_REDUCE, add_reductions, arg_reduce_bound, jumps, no_overflow,
       open_at(lines_with_nan)},
      {SW_OP_CUMULATIVE, add_reductions, sum_bound({}), ordinary, may_overflow,
       open_at(nans_or_wraps)},
      {SW_OP_SORT, add_reductions, order_bound, jumps, no_overflow, open_at(lines_with_nan)},
      {SW_OP_TOP_K, add_reductions, order_bound, jumps, no_overflow,
       OpenInOnnx{.undefined = lines_with_nan, .reorder = in_our_order}},
  }};
}

}  // namespace samewise::conformance
