#include <fmt/ranges.h>

#include <cctype>
#include <cmath>
#include <numbers>
#include <random>
#include <samewise/onnx/inputs.hpp>
#include <set>

#include "errors.hpp"

namespace samewise::onnx {
namespace {

// Enough for attention to have something to mix.
constexpr int64_t default_tokens = 8;

bool mentions(std::string name, std::initializer_list<std::string_view> words) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
}

// Exporters agree on these words, and nothing else in a file says what an input means.
enum class Role { data, tokens, mask, positions, lengths, cache, cache_switch, scale };

Role role_of(const Port& port) {
  const size_t rank = port.shape ? port.shape->size() : 0;
  if (mentions(port.name, {"mask"})) return Role::mask;
  if (is_float(port.dtype)) {
    if (rank >= 3 && mentions(port.name, {"past", "cache"})) return Role::cache;
    return mentions(port.name, {"scale", "speed", "temperature"}) ? Role::scale : Role::data;
  }
  if (port.dtype == SW_BOOL)
    return mentions(port.name, {"cache"}) ? Role::cache_switch : Role::data;
  if (mentions(port.name, {"position"})) return Role::positions;
  if (rank == 1 && mentions(port.name, {"length"})) return Role::lengths;
  return rank == 2 && element_size(port.dtype) >= 4 ? Role::tokens : Role::data;
}

// How many rows the tables have that the input picks from; 0 if it picks from none.
int64_t rows_gathered_by(const Definition& graph, const std::string& input) {
  std::set<std::string> aliases = {input};
  int64_t rows = 0;
  for (const Node& node : graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    const std::string& op = node.op_type;
    if ((op == "Reshape" || op == "Cast" || op == "Identity") && aliases.contains(node.inputs[0])) {
      aliases.insert(node.outputs[0]);
    }
    if (op != "Gather" || node.inputs.size() < 2 || !aliases.contains(node.inputs[1])) continue;
    const auto table = graph.weights.find(node.inputs[0]);
    if (table == graph.weights.end() || table->second.shape.empty()) return 0;
    const auto axis = node.attributes.find("axis");
    const auto* along =
        axis != node.attributes.end() ? std::get_if<int64_t>(&axis->second) : nullptr;
    if (along != nullptr && *along != 0) return 0;
    rows = rows == 0 ? table->second.shape[0] : std::min(rows, table->second.shape[0]);
  }
  return rows;
}

bool takes_missing_values(const Node& node) {
  const auto given = [&](const char* name) {
    const auto found = node.attributes.find(name);
    return found != node.attributes.end() ? &found->second : nullptr;
  };
  const auto* sides = std::get_if<Ints>(given("nodes_missing_value_tracks_true"));
  const auto* replaced = std::get_if<double>(given("replaced_value_float"));
  return (sides != nullptr && std::ranges::count(*sides, 0) < std::ssize(*sides)) ||
         (replaced != nullptr && std::isnan(*replaced));
}

// Whether every node that reads the input says what to do with a NaN, as boosted trees do.
bool has_missing_values(const Definition& graph, const Port& port) {
  std::set<std::string> aliases = {port.name};
  bool is_read = false;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](const auto& x) { return aliases.contains(x); })) {
      continue;
    }
    if (node.op_type == "Reshape" || node.op_type == "Cast" || node.op_type == "Identity") {
      aliases.insert(node.outputs.begin(), node.outputs.end());
    } else if (takes_missing_values(node)) {
      is_read = true;
    } else {
      return false;
    }
  }
  return is_read && is_float(port.dtype);
}

void check_dimension_names(const Model& model, const DimensionSizes& sizes) {
  std::set<std::string> known;
  for (const Port& port : model.inputs()) {
    for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>())) {
      if (!dimension.name.empty()) known.insert(dimension.name);
    }
  }
  for (const auto& [name, size] : sizes) {
    if (known.contains(name)) continue;
    if (known.empty()) invalid("no input has a dimension \"{}\"; none is named", name);
    invalid("no input has a dimension \"{}\"; there are \"{}\"", name, fmt::join(known, "\", \""));
  }
}

class InputMaker {
 public:
  InputMaker(const Model& model, DimensionSizes sizes, uint64_t seed)
      : model_(model), sizes_(std::move(sizes)), random_(seed) {}

  void learn(const Port& port, const Shape& shape) {
    for (size_t axis = 0; port.shape && axis < std::min(shape.size(), port.shape->size()); ++axis) {
      const std::string& name = (*port.shape)[axis].name;
      if (!name.empty()) sizes_.try_emplace(name, shape[axis]);
    }
    const Role role = role_of(port);
    if (role == Role::tokens && !tokens_ && !shape.empty()) tokens_ = shape.back();
    if (is_own_cache(port) && !cached_ && shape.size() >= 3) cached_ = shape.end()[-2];
  }

  Shape shape_for(const Port& port) {
    if (!port.shape) invalid("the model does not give its rank");
    Shape shape;
    for (const auto& [size, name] : *port.shape) {
      const auto known = sizes_.find(name);
      shape.push_back(size >= 0               ? size
                      : known != sizes_.end() ? known->second
                                              : default_size(port, shape.size()));
      if (!name.empty()) sizes_.try_emplace(name, shape.back());
    }
    learn(port, shape);
    return shape;
  }

  Tensor make(const Port& port, const Shape& shape) {
    const Role role = role_of(port);
    const int64_t rows =
        is_float(port.dtype) ? 0 : rows_gathered_by(model_.definition(), port.name);
    const bool has_gaps = has_missing_values(model_.definition(), port);
    Tensor tensor = Tensor::empty(port.dtype, shape);
    char* element = static_cast<char*>(tensor.data());
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
      const int64_t column = shape.empty() ? 0 : i % shape.back();
      const double number = has_gaps && random_() % 4 == 0 ? NAN
                            : is_float(port.dtype)
                                ? real_for(role)
                                : static_cast<double>(integer_for(role, column, rows));
      check(sw_dtype_encode(port.dtype, &number, 1, element + i * element_size(port.dtype)));
    }
    return tensor;
  }

 private:
  // An encoder's keys are cached whole, and never empty.
  static bool is_own_cache(const Port& port) {
    return role_of(port) == Role::cache && !mentions(port.name, {"encoder", "cross"});
  }

  int64_t default_size(const Port& port, size_t axis) const {
    const std::string& name = (*port.shape)[axis].name;
    // One row would reach few of a tree's branches.
    if (axis == 0 && has_missing_values(model_.definition(), port)) return 64;
    if (mentions(name, {"batch"})) return 1;
    const size_t from_end = port.shape->size() - axis;
    const Role role = role_of(port);
    if (is_own_cache(port) && from_end == 2) return 0;
    if (role == Role::mask && axis > 0 && from_end == 1 && tokens_) {
      return checked_add(cached_.value_or(0), *tokens_);
    }
    if ((role == Role::tokens && from_end == 1) || mentions(name, {"seq", "token"})) {
      return default_tokens;
    }
    return mentions(name, {"height", "width"}) ? 224 : mentions(name, {"channel"}) ? 3 : 1;
  }

  // The standard library's distributions differ between its vendors, so a seed would too.
  double real_for(Role role) {
    if (role == Role::mask || role == Role::scale) return 1;
    const auto uniform = [&] { return static_cast<double>(random_() >> 11) * 0x1p-53; };
    const double radius = std::sqrt(-2 * std::log1p(-uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  int64_t integer_for(Role role, int64_t column, int64_t rows) {
    if (role == Role::mask) return 1;
    if (role == Role::positions) return cached_.value_or(0) + column;
    if (role == Role::lengths) return tokens_.value_or(1);
    if (role == Role::cache_switch) return cached_.value_or(0) > 0 ? 1 : 0;
    return static_cast<int64_t>(rows > 0 ? random_() % rows : random_() >> 63);
  }

  const Model& model_;
  DimensionSizes sizes_;
  std::mt19937_64 random_;
  std::optional<int64_t> tokens_;
  std::optional<int64_t> cached_;
};

}  // namespace

void make_missing_inputs(const Model& model, DimensionSizes sizes, uint64_t seed, Tensors& inputs) {
  model.require_supported_inputs();
  const std::vector<Port>& ports = model.inputs();
  inputs.resize(ports.size());
  within(model.label(), [&] {
    check_dimension_names(model, sizes);
    InputMaker maker(model, std::move(sizes), seed);
    std::vector<size_t> missing;
    for (size_t i = 0; i < ports.size(); ++i) {
      inputs[i] ? maker.learn(ports[i], inputs[i].shape()) : missing.push_back(i);
    }
    const auto place = [&](size_t i) {
      return "the input \"" + ports[i].name + "\" cannot be made up";
    };
    // A mask covers the cache and the tokens, so their sizes come first.
    std::vector<Shape> shapes(ports.size());
    for (const bool masks : {false, true}) {
      for (const size_t i : missing) {
        if ((role_of(ports[i]) == Role::mask) != masks) continue;
        shapes[i] = within(place(i), [&] { return maker.shape_for(ports[i]); });
      }
    }
    for (const size_t i : missing) {
      within(place(i), [&] {
        if (model.decides_shapes(i) && role_of(ports[i]) == Role::data) {
          invalid("its values decide shapes, so it must be given");
        }
        inputs[i] = maker.make(ports[i], shapes[i]);
      });
    }
  });
}

}  // namespace samewise::onnx
