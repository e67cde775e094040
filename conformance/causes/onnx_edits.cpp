#include "conformance/causes/onnx_edits.hpp"

#include <fmt/ranges.h>

#include <samewise/onnx/signature.hpp>
#include <samewise/onnx/text.hpp>

#include "conformance/cases/data.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/onnx_program.hpp"

namespace samewise::conformance {
namespace {

// An attribute or an optional operand of one node.
struct Setting {
  size_t node;
  std::string name;
  std::optional<size_t> operand = {};
};

std::vector<Setting> settings_in(const onnx::Definition& definition) {
  std::vector<Setting> settings;
  for (size_t place = 0; place < definition.nodes.size(); ++place) {
    const onnx::Node& node = definition.nodes[place];
    if (node.op_type == "Constant") continue;
    for (const auto& [name, value] : node.attributes) {
      if (!std::holds_alternative<onnx::Subgraph>(value)) settings.push_back({place, name});
    }
    const auto operands = onnx::signature_of(node, definition.opset).operands;
    for (size_t k = std::min(node.inputs.size(), operands.size()); k-- > 0;) {
      if (!node.inputs[k].empty() && operands[k].is_optional)
        settings.push_back({place, operands[k].name, k});
    }
  }
  return settings;
}

OnnxProgram without_setting(OnnxProgram program, const Setting& setting) {
  onnx::Node& node = program.definition.nodes[setting.node];
  if (!setting.operand) {
    node.attributes.erase(setting.name);
    return program;
  }
  node.inputs[*setting.operand].clear();
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  return program;
}

// A classical model keeps what it learnt in lists, so those are only named.
std::string setting_text(const onnx::Node& node, const Setting& setting) {
  if (setting.operand) return setting.name;
  const onnx::AttributeValue& value = node.attributes.at(setting.name);
  const auto* list = node.domain == "ai.onnx.ml" ? nullptr : std::get_if<Ints>(&value);
  if (list != nullptr && list->size() <= 8) return fmt::format("{}={}", setting.name, *list);
  if (const auto* x = std::get_if<int64_t>(&value)) return fmt::format("{}={}", setting.name, *x);
  if (const auto* x = std::get_if<double>(&value)) return fmt::format("{}={:g}", setting.name, *x);
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr && text->size() <= 32 ? setting.name + "=" + *text : setting.name;
}

// Shapes, axes and pads are short lists of 64-bit integers.
bool holds_data(const onnx::Weight& weight) {
  return weight.dtype != 0 && (weight.dtype != SW_I64 || weight.shape.size() > 1);
}

Tensor in_whole_numbers(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) || tensor.count() < 2) return tensor;
  const Numbers x = numbers_of(tensor);
  return generated(tensor.dtype(), tensor.shape(), [&](int64_t i) {
    const bool is_special = !std::isfinite(x[i]) || x[i] == 0;
    return is_special ? x[i] : std::copysign(static_cast<double>(i % 7 + 1), x[i]);
  });
}

// The importer takes some models that ONNX's checker does not, and a bug report needs one that it
// does.
bool passes_the_checker(const Case& c) {
  try {
    onnx::check_strictly(c.onnx_model);
    return true;
  } catch (const Error&) {
    return false;
  }
}

class OnnxShrinker {
 public:
  OnnxShrinker(Case c, OnnxProgram program, const CaseTest& still_fails, double budget)
      : best_(std::move(c)),
        program_(std::move(program)),
        still_fails_(still_fails),
        budget_(budget) {}

  Case run() {
    drop_outputs();
    for (const Setting& setting : settings_in(program_.definition))
      attempt(without_setting(program_, setting));
    while (cut_an_axis()) {
    }
    simplify_values();
    return best_;
  }

 private:
  using Axis = std::pair<std::string, size_t>;  // Of an input or a weight.

  bool attempt(OnnxProgram other) {
    if (budget_ <= 0) return false;
    std::optional<Case> c = other.as_case(best_);
    if (c && was_valid_ && !passes_the_checker(*c)) c.reset();
    const double weight = 1 + std::min(static_cast<double>(size_of(c ? *c : best_)) / 4000, 2.0);
    budget_ -= c ? weight : weight / 8;
    if (!c || !still_fails_(*c)) return false;
    best_ = std::move(*c);
    program_ = std::move(other);
    return true;
  }

  void drop_outputs() {
    for (auto k = std::ssize(program_.definition.outputs); k-- > 0;) {
      if (program_.definition.outputs.size() == 1) return;
      OnnxProgram fewer = program_;
      const std::string name = fewer.definition.outputs[k].name;
      fewer.definition.outputs.erase(fewer.definition.outputs.begin() + k);
      // A node's last result may be optional, and then goes from the node too.
      OnnxProgram unmade = fewer;
      bool is_last = false;
      for (onnx::Node& node : unmade.definition.nodes) {
        const onnx::Names results = onnx::signature_of(node, unmade.definition.opset).results;
        const size_t count = node.outputs.size();
        if (count < 2 || count > results.size() || node.outputs.back() != name) continue;
        is_last = true;
        node.outputs.pop_back();
      }
      if (!is_last || !attempt(std::move(unmade))) attempt(std::move(fewer));
    }
  }

  std::map<int64_t, std::vector<Axis>, std::greater<>> axes_by_size() const {
    std::map<int64_t, std::vector<Axis>, std::greater<>> axes;
    std::set<std::string> read;
    for (const onnx::Node& node : program_.definition.nodes) {
      for (const std::string& name : onnx::tensors_read_by(node)) read.insert(name);
    }
    const auto add = [&](const std::string& name, const Shape& shape) {
      for (size_t axis = 0; axis < shape.size() && read.contains(name); ++axis) {
        if (shape[axis] > 1) axes[shape[axis]].emplace_back(name, axis);
      }
    };
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const std::string& name = program_.definition.inputs[i].name;
      if (!program_.structural_inputs.contains(name)) add(name, program_.inputs[i].shape());
    }
    for (const auto& [name, weight] : program_.definition.weights) {
      if (holds_data(weight)) add(name, weight.shape);
    }
    return axes;
  }

  OnnxProgram cut(const std::vector<Axis>& axes, int64_t start, int64_t length) const {
    OnnxProgram other = program_;
    for (const auto& [name, axis] : axes) {
      const auto port = std::ranges::find(other.definition.inputs, name, &onnx::Port::name);
      if (port != other.definition.inputs.end()) {
        Tensor& input = other.inputs[port - other.definition.inputs.begin()];
        input = narrowed(input, axis, start, length);
        continue;
      }
      onnx::Weight& weight = other.definition.weights.at(name);
      weight = onnx::Weight::of(narrowed(weight.constant.read(), axis, start, length));
    }
    return other;
  }

  // A size may also be written in a Reshape's shape, or in an attribute such as `group`, and it
  // bounds indices.
  static bool restate(OnnxProgram& program, int64_t size, int64_t length) {
    bool is_changed = false;
    for (size_t i = 0; i < program.inputs.size(); ++i) {
      Tensor& input = program.inputs[i];
      if ((input.dtype() != SW_I64 && input.dtype() != SW_I32) ||
          program.structural_inputs.contains(program.definition.inputs[i].name)) {
        continue;
      }
      const Tensor inside = mapped_words(input, [&](int64_t index) {
        return index >= -size && index < size ? index % length : index;
      });
      is_changed = is_changed || words_of(inside) != words_of(input);
      input = inside;
    }
    for (auto& [name, weight] : program.definition.weights) {
      if (weight.dtype != SW_I64 || weight.shape.size() != 1) continue;
      Ints sizes = words_of(weight.constant.read());
      if (std::ranges::count(sizes, size) == 0) continue;
      std::ranges::replace(sizes, size, length);
      weight = onnx::Weight::of(Tensor::of(weight.shape, sizes));
      is_changed = true;
    }
    for (onnx::Node& node : program.definition.nodes) {
      for (const char* name : {"group", "N", "K"}) {
        const auto found = node.attributes.find(name);
        auto* value =
            found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
        if (value == nullptr || *value != size) continue;
        *value = length;
        is_changed = true;
      }
    }
    return is_changed;
  }

  bool cut_an_axis() {
    for (const auto& [size, all] : axes_by_size()) {
      if (exhausted_.contains(size)) continue;
      // Axes of one size are often tied to each other, but not always all of them.
      std::vector<std::vector<Axis>> sets = {all};
      for (size_t i = 0; i < all.size() && all.size() > 1 && all.size() < 6; ++i)
        sets.push_back({all[i]});
      const int64_t half = (size + 1) / 2;
      const std::set<std::pair<int64_t, int64_t>> ranges = {{1, 0}, {half, 0}, {half, size - half}};
      for (const std::vector<Axis>& axes : sets) {
        for (const auto& [length, start] : ranges) {
          if (budget_ <= 0) return false;
          OnnxProgram other = cut(axes, start, length);
          if (attempt(other) || (restate(other, size, length) && attempt(other))) return true;
        }
      }
      exhausted_.insert(size);
    }
    return false;
  }

  // Small whole numbers are easy to check by hand.
  void simplify_values() {
    if (size_of(best_) <= 3 || first_budget_ < 10) return;
    budget_ = 6;
    OnnxProgram simple = program_;
    for (size_t i = 0; i < simple.inputs.size(); ++i) {
      if (!simple.structural_inputs.contains(simple.definition.inputs[i].name))
        simple.inputs[i] = in_whole_numbers(simple.inputs[i]);
    }
    const bool had_random_data = std::exchange(best_.has_random_data, false);
    if (!attempt(simple)) best_.has_random_data = had_random_data;
  }

  Case best_;
  OnnxProgram program_;  // That of `best_`, with what it no longer needs, so that places stay.
  const CaseTest& still_fails_;
  double budget_;
  double first_budget_ = budget_;
  bool was_valid_ = passes_the_checker(best_);
  std::set<int64_t> exhausted_;
};

}  // namespace

Case onnx_shrunk(const Case& c, const CaseTest& still_fails, double budget) {
  std::optional<OnnxProgram> program = OnnxProgram::of(c);
  return program ? OnnxShrinker(c, std::move(*program), still_fails, budget).run() : c;
}

std::vector<std::string> needed_settings(const Case& c, const CaseTest& is_right) {
  const std::optional<OnnxProgram> program = OnnxProgram::of(c);
  if (!program) return {};
  const bool is_group = ops_of(program->definition).size() > 1;
  std::vector<std::string> needed;
  for (const Setting& setting : settings_in(program->definition)) {
    const onnx::Node& node = program->definition.nodes[setting.node];
    const std::string text = (is_group ? node.op_type + "'s " : "") + setting_text(node, setting);
    if (std::ranges::count(needed, text) != 0) continue;
    const std::optional<Case> other = without_setting(*program, setting).as_case(c);
    if (other && is_right(*other)) needed.push_back(text);
  }
  return needed;
}

std::optional<Case> with_weights_as_inputs(const Case& c) {
  std::optional<OnnxProgram> program = OnnxProgram::of(c);
  if (!program) return std::nullopt;
  const size_t before = program->inputs.size();
  std::erase_if(program->definition.weights, [&](const auto& entry) {
    const auto& [name, weight] = entry;
    if (!holds_data(weight)) return false;
    program->definition.inputs.push_back({name});
    program->inputs.push_back(weight.constant.read());
    return true;
  });
  return program->inputs.size() > before ? program->as_case(c) : std::nullopt;
}

}  // namespace samewise::conformance
