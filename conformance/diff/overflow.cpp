#include "conformance/diff/overflow.hpp"

#include <fmt/format.h>

#include <set>

#include "conformance/diff/distance.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// An 8-bit float is a quantised number, which saturates by design.
Tensor in_f64(const Tensor& tensor) {
  return is_wide_float(tensor.dtype()) ? converted(tensor, SW_F64) : tensor;
}

// Whether the op's infinities on these operands are their true values, such as that of 1 / 0.
bool is_truly_infinite(const Node& node, const Tensors& operands) {
  const auto is_empty = [](const Tensor& x) { return x.count() == 0; };
  if (!is_all_finite(operands) || std::ranges::any_of(operands, is_empty)) return true;
  return record_of(node.op).is_at_pole(operands);
}

// A result of the case that is out of its type's range.
struct OutOfRange {
  int node;
  sw_dtype dtype;
  double value;  // The farthest from zero.
};

// Runs a case with every float in f64.
class WideRun {
 public:
  WideRun(const Judge& judge, Case c)
      : judge_(judge),
        case_(std::move(c)),
        built_(case_.build()),
        last_reader_(case_.nodes.size()) {
    for (int index = 0; index < std::ssize(case_.nodes); ++index) {
      for (const Ref ref : case_.nodes[index].inputs) {
        if (!ref.is_source()) last_reader_[ref.node] = index;
      }
    }
    for (const Ref ref : case_.outputs) {
      if (!ref.is_source()) last_reader_[ref.node] = Ref::no_node;
    }
  }

  // The nodes up to `last_overflowing` overflow as in their own types, and the others do not.
  // Nothing is rounded either way, so two runs differ by the overflows alone.
  Tensors outputs(int last_overflowing, std::vector<OutOfRange>* out_excesses = nullptr) const {
    std::vector<Tensors> results(case_.nodes.size());
    const auto value = [&](Ref ref) {
      return ref.is_source() ? in_f64(case_.sources[ref.index].tensor)
                             : results[ref.node][ref.index];
    };
    for (int index = 0; index < std::ssize(case_.nodes); ++index) {
      const Node& node = case_.nodes[index];
      Tensors operands;
      for (const Ref ref : node.inputs) operands.push_back(value(ref));
      results[index] = computed(index, operands);
      for (size_t k = 0; k < results[index].size(); ++k) {
        const sw_dtype dtype = built_.results[index][k].dtype();
        if (!is_wide_float(dtype)) continue;
        const double excess =
            limit(results[index][k], dtype, node, operands, index <= last_overflowing);
        if (excess != 0 && out_excesses != nullptr) out_excesses->push_back({index, dtype, excess});
      }
      for (const Ref ref : node.inputs) {
        if (!ref.is_source() && last_reader_[ref.node] == index) results[ref.node].clear();
      }
    }
    Tensors outputs;
    for (const Ref ref : case_.outputs) outputs.push_back(value(ref));
    return outputs;
  }

  const std::string& name_of(int node) const { return case_.nodes[node].name; }

 private:
  Tensors computed(int index, Tensors operands) const {
    Node node = case_.nodes[index];
    // These are about the bits of one type, or have bodies that are built for it.
    if (node.bodies.empty() && !record_of(node.op).has(Property::random | Property::reads_bits)) {
      for (const char* name : {"to", "type", "result_type"}) {
        if (node.has(name) && is_wide_float(node.integer(name))) node = node.with({name, SW_F64});
      }
    } else {
      for (size_t k = 0; k < operands.size(); ++k) {
        operands[k] = converted(operands[k], built_[node.inputs[k]].dtype());
      }
    }
    Tensors results = judge_.compute(node, operands);
    for (Tensor& result : results) result = in_f64(result);
    return results;
  }

  // Gives the element that is farthest out of the type's range, or 0. Such elements become infinite
  // if it `overflows`, and else stay as large as f64 lets them.
  static double limit(const Tensor& result, sw_dtype dtype, const Node& node,
                      const Tensors& operands, bool overflows) {
    const Format format = Format::of(dtype);
    std::optional<bool> keeps_infinities;
    double excess = 0;
    for (double& x : result.elements<double>()) {
      if (!(std::abs(x) > format.max) || std::isfinite(format.nearest(x))) continue;
      if (std::isinf(x)) {
        if (!keeps_infinities) keeps_infinities = is_truly_infinite(node, operands);
        if (*keeps_infinities) continue;
      }
      if (std::abs(x) > std::abs(excess)) excess = x;
      x = overflows ? std::copysign(infinity, x) : std::clamp(x, lowest(SW_F64), highest(SW_F64));
    }
    return excess;
  }

  const Judge& judge_;
  Case case_;
  BuiltGraph built_;
  std::vector<int> last_reader_;
};

// An overflow inside a loop or a long formula need not show in the node's own results.
bool may_hide_an_overflow(const onnx::Node& node, const Case& c) {
  const auto computes = [](const Node& step) { return (step.info().traits & SW_TRAIT_VIEW) == 0; };
  const auto is_f16 = [](const Source& source) { return source.tensor.dtype() == SW_F16; };
  const auto has_body = [](const auto& attribute) {
    return std::holds_alternative<onnx::Subgraph>(attribute.second);
  };
  return std::ranges::any_of(node.attributes, has_body) ||
         (std::ranges::count_if(c.nodes, computes) > 1 && std::ranges::any_of(c.sources, is_f16));
}

// A node of the model, or of one of its bodies.
const onnx::Node* node_named(const std::vector<onnx::Node>& nodes, const std::string& name) {
  for (const onnx::Node& node : nodes) {
    if (node.name == name) return &node;
    for (const auto& [key, attribute] : node.attributes) {
      const auto* body = std::get_if<onnx::Subgraph>(&attribute);
      const onnx::Node* inner = body != nullptr ? node_named((*body)->nodes, name) : nullptr;
      if (inner != nullptr) return inner;
    }
  }
  return nullptr;
}

}  // namespace

void OverflowFinder::watch(size_t node, const Case& c, const Tensors& results) {
  if (has_seen_one_) return;
  const bool is_suspect = may_hide_an_overflow(split_.model().nodes()[node], c) ||
                          holds_an_infinity(results) ||
                          (holds_a_nan(results) && !holds_a_nan(source_tensors(c)));
  if (!is_suspect) return;
  std::vector<OutOfRange> excesses;
  WideRun(judge_, c).outputs(Ref::no_node, &excesses);
  has_seen_one_ = !excesses.empty();
}

Overflows OverflowFinder::find(double tolerance) const {
  if (!has_seen_one_) return {};
  const WideRun run(judge_, split_.whole_case());
  std::vector<OutOfRange> excesses;
  const Tensors unbounded = run.outputs(Ref::no_node, &excesses);
  const auto is_harmless = [&](const OutOfRange& last) {
    return unmasked_distance(unbounded, run.outputs(last.node)) <= tolerance;
  };
  if (excesses.empty()) return {};
  const Tensors overflowed = run.outputs(excesses.back().node);
  if (unmasked_distance(unbounded, overflowed) <= tolerance) return {};
  const OutOfRange& first =
      *std::partition_point(excesses.begin(), excesses.end() - 1, is_harmless);

  Overflows found;
  for (size_t k = 0; k < unbounded.size(); ++k) {
    if (Distance::largest({unbounded[k]}, {overflowed[k]}).relative > 0) found.outputs.push_back(k);
  }
  const std::string& name = run.name_of(first.node);
  const onnx::Node* node = node_named(split_.model().nodes(), name);
  // More digits could give an input away.
  const double value = std::strtod(fmt::format("{:.3g}", first.value).c_str(), nullptr);
  found.first_harmful = {name, node != nullptr ? node->op_type : "in a function's body",
                         dtype_name(first.dtype), value};
  std::set<std::string> names;
  for (const OutOfRange& excess : excesses) names.insert(run.name_of(excess.node));
  for (const size_t index : split_.nodes()) {
    if (names.contains(split_.model().nodes()[index].name)) found.nodes.push_back(index);
  }
  return found;
}

}  // namespace samewise::conformance
