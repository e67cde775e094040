#include "conformance/causes/nearby/places.hpp"

#include <set>

namespace samewise::conformance::nearby {
namespace {

using Marks = std::vector<Follows>;

// The elements whose index along some axis passes the test.
struct Part {
  std::string text;
  std::function<bool(int64_t axis, int64_t index)> has;
  bool is_of_an_attribute = false;
};
using Parts = std::vector<Part>;

bool has_some(const Marks& marks, Follows which) {
  return std::ranges::find(marks, which) != marks.end();
}

void add_window_parts(const NodeFacts& n, const Shape& out, Parts& parts) {
  const Shape in = n.operands[0].shape();
  const int64_t spatial = std::ssize(out) - 2;
  const auto list = [&](const char* name, int64_t count, int64_t absent) {
    Ints values = n.integers(name);
    values.resize(count, absent);
    return values;
  };
  if (n.is("ConvTranspose")) {
    parts.push_back({"in the rows and columns that `output_padding` adds",
                     [out, extra = list("output_padding", spatial, 0)](int64_t axis, int64_t i) {
                       return axis >= 2 && i >= out[axis] - extra[axis - 2];
                     },
                     true});
    return;
  }
  Ints taps = list("kernel_shape", spatial, 1);
  if (n.is("Conv ConvInteger FusedConv") && n.has(1)) {
    for (int64_t i = 0; i < spatial; ++i) taps[i] = n.operands[1].shape().at(i + 2);
  }
  const Ints pads = list("pads", 2 * spatial, 0);
  const auto first = [=, strides = list("strides", spatial, 1)](int64_t axis, int64_t i) {
    return i * strides[axis - 2] - pads[axis - 2];
  };
  const auto excess = [=, dilations = list("dilations", spatial, 1)](int64_t axis, int64_t i) {
    return first(axis, i) + (taps[axis - 2] - 1) * dilations[axis - 2] + 1 - in[axis];
  };
  const auto add = [&](const char* text, const std::function<bool(int64_t, int64_t)>& has) {
    parts.push_back({text, [has](int64_t a, int64_t i) { return a >= 2 && has(a, i); }, true});
  };
  if (n.integer("ceil_mode", 0) != 0) {
    add("in the last windows, which `ceil_mode` adds",
        [=](int64_t a, int64_t i) { return excess(a, i) > pads[a - 2 + spatial]; });
  }
  if (n.integers("pads").empty()) return;
  add("in the windows that reach into the padding",
      [=](int64_t a, int64_t i) { return first(a, i) < 0 || excess(a, i) > 0; });
  add("in the windows that reach into the padding at the beginning",
      [=](int64_t a, int64_t i) { return first(a, i) < 0; });
  add("in the windows that reach into the padding at the end",
      [=](int64_t a, int64_t i) { return excess(a, i) > 0; });
}

// Those that the op's own words describe.
Parts parts_of_op(const NodeFacts& n, size_t result, const Shape& shape) {
  Parts parts;
  const int64_t rank = std::ssize(shape);
  if (n.is("RNN GRU LSTM")) {
    const int64_t own = n.integer("layout", 0) + (result == 0 ? 1 : 0);
    for (const int64_t side : {0, 1}) {
      parts.push_back({side == 0 ? "in the forward direction" : "in the reverse direction",
                       [=](int64_t axis, int64_t i) { return axis == own && i == side; }});
    }
  }
  if (!n.has(0) || n.operands[0].rank() != rank) return parts;
  if (rank > 2 && (has_part(n.node.op_type, "Conv") || n.node.op_type.ends_with("Pool")))
    add_window_parts(n, shape, parts);
  if (const int64_t groups = n.integer("group", 1); groups > 1 && rank > 2) {
    parts.push_back({"in the groups after the first",
                     [=](int64_t axis, int64_t i) { return axis == 1 && i >= shape[1] / groups; }});
  }
  const Ints pads = n.has(1) && n.is("Pad") ? words_of(n.operands[1]) : n.integers("pads");
  if (n.is("Pad") && std::ssize(pads) == 2 * rank && !n.has(3)) {
    parts.push_back(
        {"in the padding",
         [=](int64_t a, int64_t i) { return i < pads[a] || i >= shape[a] - pads[a + rank]; },
         true});
  }
  return parts;
}

void add_ranges(const Marks& marks, const Shape& shape, Parts& parts) {
  const Ints steps = dense_strides(shape);
  for (int64_t own = 0; own < std::ssize(shape); ++own) {
    std::set<int64_t> edited;
    for (int64_t i = 0; i < std::ssize(marks); ++i) {
      if (marks[i] == Follows::edit) edited.insert(i / steps[own] % shape[own]);
    }
    if (edited.empty()) return;
    const auto add = [&](const std::string& text, const std::function<bool(int64_t)>& has) {
      parts.push_back({fmt::format("{} along axis {} of the result", text, own),
                       [=](int64_t axis, int64_t i) { return axis == own && has(i); }});
    };
    const int64_t low = *edited.begin();
    const int64_t high = *edited.rbegin();
    add(fmt::format("from index {} on", low), [low](int64_t i) { return i >= low; });
    add(fmt::format("up to index {}", high), [high](int64_t i) { return i <= high; });
    if (edited.size() < 2) continue;
    add(low % 2 == 0 ? "at the even indices" : "at the odd indices",
        [low](int64_t i) { return i % 2 == low % 2; });
  }
  if (shape.size() < 3) return;
  parts.push_back(
      {"in the first row and column", [](int64_t a, int64_t i) { return a >= 2 && i == 0; }});
  parts.push_back({"in the last row and column",
                   [=](int64_t a, int64_t i) { return a >= 2 && i + 1 == shape[a]; }});
  parts.push_back({"at the border",
                   [=](int64_t a, int64_t i) { return a >= 2 && (i == 0 || i + 1 == shape[a]); }});
}

// The node that makes an output, and which of its results that is.
std::pair<const NodeFacts*, size_t> origin_of(const Catalogue& c, size_t output) {
  const std::string& name = c.program.definition().outputs[output].name;
  const NodeFacts* maker = c.maker_of(name);
  if (maker == nullptr) return {};
  return {maker, std::ranges::find(maker->node.outputs, name) - maker->node.outputs.begin()};
}

// The part that holds all the marks of the edit, and the fewest of the truth: at most `strays`.
std::optional<Part> part_holding(const Marks& marks, const Catalogue& c, size_t output,
                                 const Shape& shape, int64_t strays) {
  const auto [maker, result] = origin_of(c, output);
  Parts parts = maker != nullptr ? parts_of_op(*maker, result, shape) : Parts();
  add_ranges(marks, shape, parts);
  const Ints steps = dense_strides(shape);
  std::optional<Part> best;
  for (const Part& part : parts) {
    int64_t inside = 0;
    bool holds_all = true;
    bool leaves_some = false;
    for (int64_t i = 0; i < std::ssize(marks) && holds_all && inside <= strays; ++i) {
      bool is_in = false;
      for (int64_t axis = 0; axis < std::ssize(shape) && !is_in; ++axis)
        is_in = part.has(axis, i / steps[axis] % shape[axis]);
      holds_all = is_in || marks[i] != Follows::edit;
      leaves_some = leaves_some || !is_in;
      inside += is_in && marks[i] == Follows::truth ? 1 : 0;
    }
    if (!holds_all || !leaves_some || inside > strays) continue;
    best = part;
    strays = inside - 1;
  }
  return best;
}

Part part_of(const Places& places, const Observation& observation) {
  const Catalogue c(observation.program());
  onnx::Names whole;
  for (size_t k = 0; k < places.size(); ++k) {
    if (!has_some(places[k], Follows::edit)) continue;
    const auto [maker, result] = origin_of(c, k);
    if (maker == nullptr) return {};
    if (has_some(places[k], Follows::truth))
      return part_holding(places[k], c, k, observation.outputs()[k].shape(), 0).value_or(Part());
    whole.push_back(maker->result_text(result));
  }
  return {fmt::format("for {}", fmt::join(whole, " and "))};
}

}  // namespace

std::optional<Edit> confined(const Edit& edit, const Observation& observation) {
  // Where two parts of an operand change places, each is read in the other's: that is no fault.
  if (edit.reorders || !observation.has_true_shapes()) return std::nullopt;
  const std::vector<Tensors> ways = observation.predict(edit);
  if (ways.empty() || !observation.match(ways[0]).is_comparable) return std::nullopt;
  Places places = observation.places_of(ways[0]);
  std::set<double> values;
  for (size_t k = 0; k < places.size(); ++k) {
    const Numbers y = numbers_of(observation.outputs()[k]);
    for (size_t i = 0; i < y.size() && values.size() < 4; ++i) {
      if (places[k][i] == Follows::edit && std::isfinite(y[i])) values.insert(y[i]);
    }
  }
  const Part part = part_of(places, observation);
  // One value in all wrong places, such as 0, is what many edits give somewhere.
  const auto is_rare = [](double x) { return 2 * x != std::trunc(2 * x); };
  const bool is_telling = std::string_view(edit.cause) == "terms-lost" &&
                          (part.is_of_an_attribute || std::ranges::any_of(values, is_rare));
  if (values.size() < 4 && !is_telling) return std::nullopt;
  if (part.text.empty() && edit.simplicity > Simplicity::ignored) return std::nullopt;
  return Edit{
      .key = std::string(confined_mark) + edit.key,
      .cause = "partly-wrong",
      .arguments = {edit.sentence(), part.text.empty() ? "in a part of the result" : part.text},
      .apply = edit.apply,
      .stage = Stage::confined,
      .places = std::make_shared<const Places>(std::move(places))};
}

std::string wrong_part_text(const Observation& observation, size_t output) {
  const Marks marks = list_of(observation.wrong_in(output), [](uint8_t is_wrong) {
    return is_wrong != 0 ? Follows::edit : Follows::truth;
  });
  return part_holding(marks, Catalogue(observation.program()), output,
                      observation.outputs()[output].shape(),
                      std::ranges::count(marks, Follows::edit))
      .value_or(Part())
      .text;
}

}  // namespace samewise::conformance::nearby
