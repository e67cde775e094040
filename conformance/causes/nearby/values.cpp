#include "conformance/causes/nearby/values.hpp"

#include <numbers>
#include <numeric>
#include <set>

#include "conformance/causes/nearby/arrange.hpp"

namespace samewise::conformance::nearby {
namespace {

using OtherValues = std::vector<OtherValue>;

// The values that can stand for each other. A text may be in several rows.
constexpr std::string_view enumerations[] = {
    "NOTSET VALID SAME_UPPER SAME_LOWER",
    "forward reverse bidirectional",
    "LEFT RIGHT",
    "DCR CRD",
    "constant edge reflect wrap",
    "nearest linear cubic",
    "nearest bilinear bicubic",
    "linear circular",
    ("half_pixel asymmetric align_corners pytorch_half_pixel half_pixel_symmetric "
     "tf_half_pixel_for_nn tf_crop_and_resize output_half_pixel"),
    "round_prefer_floor round_prefer_ceil floor ceil",
    "stretch not_larger not_smaller",
    "zeros border reflection",
    "avg max",
    "none add mul max min",
    "none sum mean",
    "none tanh",
    "none silu",
    "up down nearest",
    "linear gated delta gated_delta",
    "standard nesterov",
    "TF IDF TFIDF",
    "MAX L1 L2",
    "AVERAGE SUM MIN MAX",
    "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO",
    "LINEAR POLY RBF SIGMOID",
    "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ",
    "Sigmoid Tanh Relu HardSigmoid LeakyRelu Softsign Softplus Elu"};

onnx::Names alternatives_to(const std::string& text) {
  onnx::Names found;
  for (const std::string_view row : enumerations) {
    for (size_t start = 0; is_among(text, row) && start < row.size();) {
      const size_t end = std::min(row.find(' ', start), row.size());
      const std::string word(row.substr(start, end - start));
      if (word != text && std::ranges::count(found, word) == 0) found.push_back(word);
      start = end + 1;
    }
  }
  return found;
}

OtherValues other_equations(const std::string& equation) {
  const size_t arrow = equation.find("->");
  if (arrow == equation.npos) {
    std::string kept;
    for (const char letter : equation) {
      if (std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
          std::ranges::count(equation, letter) == 1)
        kept += letter;
    }
    return {{equation + "->" + (has_part(equation, "...") ? "..." : "") + kept,
             "with the result's axes unsorted"}};
  }
  OtherValues values = {{equation.substr(0, arrow), "without its right-hand side"}};
  for (size_t i = 0; i + 1 < equation.size(); ++i) {
    std::string swapped = equation;
    std::swap(swapped[i], swapped[i + 1]);
    const auto is_label = [&](size_t k) {
      return std::isalpha(static_cast<unsigned char>(equation[k])) != 0;
    };
    if (is_label(i) && is_label(i + 1)) values.push_back({swapped, "with two labels exchanged"});
  }
  return values;
}

// Where a channels-first axis lies once the channels are last, and the reverse.
int64_t channels_last_axis(int64_t axis, int64_t rank) {
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}
int64_t channels_first_axis(int64_t axis, int64_t rank) {
  return axis == 0 ? 0 : axis == rank - 1 ? 1 : axis + 1;
}

// Slice's ends may be the limits of the type.
int64_t moved(int64_t x, int64_t by) { return x > INT32_MAX / 2 || x < INT32_MIN / 2 ? x : x + by; }

OtherValues other_axes(int64_t axis, int64_t rank) {
  const int64_t own = axis < 0 ? axis + rank : axis;
  OtherValues values = {{int64_t{-1}, "the last axis", true},
                        {int64_t{0}, "the first axis"},
                        {int64_t{1}},
                        {axis + 1, "one more"},
                        {axis - 1, "one less"}};
  if (axis < 0) {
    values.push_back({-axis, "without its sign"});
    values.push_back({own, "counted from the end of the input"});
  }
  if (rank > 3) {
    values.push_back({channels_last_axis(own, rank), "counted with the channels last"});
    values.push_back({channels_first_axis(own, rank), "counted with the channels first"});
  }
  for (int64_t other = 2; other < rank; ++other) values.push_back({other});
  return values;
}

OtherValues other_integers(const std::string& name, int64_t x) {
  if (is_among(name,
               "to dtype output_datatype output_dtype output_type stash_type precision "
               "softmax_precision seed hidden_size accuracy_level")) {
    return {};
  }
  if (is_among(name, "aggregate_function post_transform qk_matmul_output_mode")) {
    return {{int64_t{0}}, {int64_t{1}}, {int64_t{2}}, {int64_t{3}}};
  }
  OtherValues values = {{int64_t{0}}, {int64_t{1}}};
  if (moved(x, 1) == x) return values;
  values.push_back({x - 1, "one less"});
  values.push_back({x + 1, "one more"});
  if (x != 0) values.push_back({-x, "negated"});
  if (x > 1) values.insert(values.end(), {{int64_t{2}}, {2 * x, "doubled"}, {x / 2, "halved"}});
  if (name == "M") values.push_back({x + 64, "so high that only the condition ends the loop"});
  if (name == "opset") values.push_back({int64_t{x < 13 ? 13 : 12}, "on the other side of 13"});
  return values;
}

// The last sizes of what a product sums over, among which is an attention's head size.
std::set<int64_t> head_sizes(const Catalogue& c) {
  std::set<int64_t> sizes;
  for (const NodeFacts& n : c.nodes) {
    const bool multiplies = has_part(n.node.op_type, "MatMul") ||
                            has_part(n.node.op_type, "Attention") || n.is("Einsum");
    if (!multiplies || !n.has(0) || n.operands[0].rank() == 0) continue;
    const int64_t last = n.operands[0].shape().back();
    const int64_t heads =
        n.operands[0].rank() == 4 ? 1 : n.integer("q_num_heads", n.integer("num_heads", 1));
    sizes.insert(last / std::max<int64_t>(heads, 1));
  }
  std::erase_if(sizes, [](int64_t size) { return size < 2; });
  return sizes;
}

// An integer kernel takes for granted that this is the scale of its bias.
std::optional<double> product_of_other_scales(const Catalogue& c, const NodeFacts& bias) {
  if (!bias.is("DequantizeLinear") || !bias.has(0) || bias.operands[0].dtype() != SW_I32)
    return std::nullopt;
  double product = 1;
  for (const NodeFacts& n : c.nodes) {
    if (&n == &bias || !n.is("DequantizeLinear") || !n.has(1) || n.operands[1].count() != 1)
      continue;
    product *= numbers_of(n.operands[1])[0];
  }
  return product != 1 ? std::optional(product) : std::nullopt;
}

OtherValues other_floats(const Catalogue& c, const NodeFacts& n, const std::string& name,
                         double x) {
  OtherValues values;
  const auto usual = [&](double value, const char* how = "") {
    values.push_back({value, how, true, true});
  };
  if (name == "scale" || n.is("Mul Div")) {
    for (const int64_t size : head_sizes(c)) {
      const double root = std::sqrt(static_cast<double>(size));
      const std::string over = n.is("Div") ? "" : "1/";
      usual(n.is("Div") ? root : 1 / root, "attention's default scale");
      values.back().formula = over + "sqrt(head size)";
      values.push_back({n.is("Div") ? root * root : 1 / (root * root), "without the root"});
      values.back().formula = over + "(head size)";
    }
  }
  if (has_part(name, "epsilon") || (n.is("Add") && c.is_group() && x > 0 && x <= 1)) {
    for (const double epsilon : {1e-5, 1e-6, 1e-12, 1e-3}) usual(epsilon, "a usual epsilon");
  }
  const auto has_node = [&](std::string_view op_types) {
    return std::ranges::any_of(c.nodes, [&](const NodeFacts& other) { return other.is(op_types); });
  };
  if (n.is("Mul Div Pow") && has_node("Erf Tanh")) {
    for (const double number : {std::numbers::sqrt2, 1 / std::numbers::sqrt2, 0.5, 0.044715,
                                std::sqrt(2 / std::numbers::pi), 3.0}) {
      usual(number, "as in Gelu");
    }
  }
  if ((n.is("Add Mul Div") && has_node("Clip")) || (n.is("HardSigmoid") && c.is_group())) {
    for (const double number : {3.0, 6.0, 1.0 / 6, 0.5}) usual(number, "as in HardSwish");
  }
  if (const std::optional<double> product = product_of_other_scales(c, n)) {
    values.push_back({*product, "the input's scale times the weights'", true});
  }
  if (n.is("Pow")) usual(2);
  if (name == "max") usual(6);
  for (const double fixed : {0.0, 1.0}) values.push_back({fixed, "", false, true});
  if (name == "cubic_coeff_a") values.insert(values.end(), {{-0.5}, {-0.75}});
  if (is_among(name, "constant_value mask_filter_value"))
    values.push_back({-infinity, "", false, true});
  if (!std::isfinite(x) || x == 0) return values;
  values.insert(values.end(), {{-x, "negated"}, {1 / x, "its reciprocal"}, {x * x, "its square"}});
  if (x > 0) values.push_back({std::sqrt(x), "its square root"});
  values.push_back({std::trunc(x), "cut to an integer"});
  if (name == "momentum") values.push_back({1 - x, "one minus it"});
  if (const auto size = static_cast<double>(n.integer("size", 0)); size > 0) {
    values.insert(values.end(),
                  {{x * size, "not divided by `size`"}, {x / size, "divided by `size` once more"}});
  }
  return values;
}

// The same entries in other places.
template <class List>
OtherValues other_arrangements(const List& list) {
  OtherValues values;
  const int64_t count = std::ssize(list);
  const int64_t half = count / 2;
  const auto from = [&](const char* how, const std::function<int64_t(int64_t)>& source) {
    List other;
    for (int64_t i = 0; i < count; ++i) other.push_back(list[source(i)]);
    values.push_back({std::move(other), how});
  };
  if (count < 2) return values;
  from("with its first value for all", [](int64_t) { return 0; });
  if (count % 2 == 0 && count > 2) {
    from("with its halves swapped", [&](int64_t i) { return (i + half) % count; });
    from("with its first half for both", [&](int64_t i) { return i % half; });
    from("with its second half for both", [&](int64_t i) { return half + i % half; });
    from("read as pairs of begin and end", [&](int64_t i) { return i % half * 2 + i / half; });
    from("with its halves interleaved", [&](int64_t i) { return i % 2 * half + i / 2; });
    from("with each half reversed",
         [&](int64_t i) { return i / half * half + half - 1 - i % half; });
    from("read as pairs from the last axis on",
         [&](int64_t i) { return (half - 1 - i % half) * 2 + i / half; });
  }
  from("reversed", [&](int64_t i) { return count - 1 - i; });
  from("with its last value for all", [&](int64_t) { return count - 1; });
  if (count > 2)
    from("with its last two swapped",
         [&](int64_t i) { return i < count - 2 ? i : 2 * count - 3 - i; });
  return values;
}

void add_other_axes(OtherValues& values, const Ints& axes, int64_t rank) {
  const auto each = [&](const char* how, int64_t (*place)(int64_t, int64_t)) {
    values.push_back(
        {list_of(axes, [&](int64_t axis) { return place(axis < 0 ? axis + rank : axis, rank); }),
         how});
  };
  values.push_back({Ints{-1}, "the last axis", true});
  if (axes.size() > 1) {
    Ints trailing(axes.size());
    std::iota(trailing.begin(), trailing.end(), -std::ssize(axes));
    values.push_back({trailing, "the last axes", true});
    values.push_back({Ints{axes.front()}, "with only its first axis"});
    values.push_back({Ints{axes.back()}, "with only its last axis"});
  }
  Ints onward(std::clamp<int64_t>(axes[0] < 0 ? -axes[0] : rank - axes[0], 1, SW_MAX_RANK));
  std::iota(onward.begin(), onward.end(), axes[0]);
  values.push_back({onward, "all axes from its first on", true});
  each("counted from the end of the input", [](int64_t axis, int64_t) { return axis; });
  if (rank > 2) {
    each("counted with the channels last", channels_last_axis);
    each("counted with the channels first", channels_first_axis);
  }
  for (int64_t axis = 0; axis < rank && axes.size() == 1; ++axis) values.push_back({Ints{axis}});
}

OtherValues other_integer_lists(const std::string& name, const Ints& list, int64_t rank) {
  OtherValues values;
  const int64_t count = std::ssize(list);
  const auto each = [&](const char* how, const std::function<int64_t(int64_t)>& change) {
    values.push_back({list_of(list, change), how});
  };
  if (name == "perm") {
    Ints usual(count);
    std::iota(usual.begin(), usual.end(), 0);
    if (count > 1) std::swap(usual[count - 1], usual[count - 2]);
    values.push_back({inverse_of(list), "its inverse"});
    values.push_back({usual, "a swap of the last two axes"});
    for (Ints& order : other_orders(count <= 4 ? count : 0)) values.push_back({std::move(order)});
    return values;
  }
  if (names_an_axis(name)) add_other_axes(values, list, rank);
  for (OtherValue& value : other_arrangements(list)) values.push_back(std::move(value));
  each("as all zeros", [](int64_t) { return 0; });
  each("as all ones", [](int64_t) { return 1; });
  each("with 0 for what is negative", [](int64_t x) { return std::max<int64_t>(x, 0); });
  each("without signs", [](int64_t x) { return x == INT64_MIN ? INT64_MAX : std::abs(x); });
  each("narrowed to 32 bits", [](int64_t x) { return static_cast<int32_t>(x); });
  each("one more", [](int64_t x) { return moved(x, 1); });
  each("one less", [](int64_t x) { return moved(x, -1); });
  if (name == "ends") each("as the end of the axis", [](int64_t) { return INT32_MAX; });
  Ints sorted = list;
  std::ranges::sort(sorted);
  values.push_back({sorted, "sorted"});
  for (int64_t side = 0; side < 2 && name == "pads"; ++side) {
    Ints one_sided = list;
    std::fill_n(one_sided.begin() + side * count / 2, count / 2, 0);
    values.push_back(
        {one_sided, side == 0 ? "without those at the beginning" : "without those at the end"});
  }
  for (int64_t i = 0; i < count && count > 1 && count <= 8; ++i) {
    for (const int64_t by : {1, -1}) {
      Ints other = list;
      other[i] = moved(other[i], by);
      values.push_back({other, by > 0 ? "with one entry one more" : "with one entry one less",
                        false, false, Stage::far});
    }
  }
  return values;
}

OtherValues other_float_lists(const Numbers& list) {
  OtherValues values = other_arrangements(list);
  values.push_back({mapped(list, [](double x) { return std::trunc(x); }), "cut to integers"});
  values.push_back({mapped(list, [](double x) { return -x; }), "negated"});
  values.push_back({mapped(list, [](double x) { return 1 / x; }), "as its reciprocals"});
  values.push_back({Numbers(list.size(), 0), "as all zeros"});
  values.push_back({Numbers(list.size(), 1), "as all ones"});
  return values;
}

OtherValues other_text_lists(const onnx::Names& list) {
  OtherValues values = other_arrangements(list);
  for (const std::string& text : std::set(list.begin(), list.end())) {
    for (const std::string& other : alternatives_to(text)) {
      onnx::Names changed = list;
      std::ranges::replace(changed, text, other);
      values.push_back({std::move(changed), fmt::format("with {} for {}", other, text)});
    }
  }
  return values;
}

// TreeEnsemble numbers its comparisons.
OtherValues other_tree_modes(const onnx::Weight& modes) {
  constexpr const char* names[] = {"LEQ", "LT", "GTE", "GT", "EQ", "NEQ"};
  OtherValues values;
  for (int64_t mode = 0; mode < 6; ++mode) {
    const auto sibling = [&](int64_t x) { return x == mode ? mode ^ 1 : x; };
    values.push_back({onnx::Weight::of(mapped_words(modes.constant.read(), sibling)),
                      fmt::format("with BRANCH_{} for BRANCH_{}", names[mode ^ 1], names[mode])});
  }
  return values;
}

}  // namespace

OtherValues other_values(const Catalogue& c, const NodeFacts& n, const std::string& name,
                         const onnx::AttributeValue& value) {
  const int64_t rank = n.has(0) ? n.operands[0].rank() : 0;
  if (const auto* x = std::get_if<int64_t>(&value)) {
    return names_an_axis(name) ? other_axes(*x, rank) : other_integers(name, *x);
  }
  if (const auto* x = std::get_if<double>(&value)) return other_floats(c, n, name, *x);
  if (const auto* x = std::get_if<std::string>(&value)) {
    if (name == "equation") return other_equations(*x);
    return list_of(alternatives_to(*x), [](const std::string& text) { return OtherValue{text}; });
  }
  if (const auto* x = std::get_if<Ints>(&value); x != nullptr && !x->empty()) {
    return other_integer_lists(name, *x, rank);
  }
  if (const auto* x = std::get_if<Numbers>(&value)) return other_float_lists(*x);
  if (const auto* x = std::get_if<onnx::Names>(&value)) return other_text_lists(*x);
  const auto* tensor = std::get_if<onnx::Weight>(&value);
  return tensor != nullptr && name == "nodes_modes" ? other_tree_modes(*tensor) : OtherValues();
}

}  // namespace samewise::conformance::nearby
