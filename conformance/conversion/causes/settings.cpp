// Changed attributes, and changed constants of a few numbers.
#include <set>

#include "conformance/conversion/causes/search.hpp"
#include "conformance/conversion/causes/setting.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

struct Correction {
  Setting setting;
  SettingValue right;
  std::optional<Setting> partner = {};  // The original's, if it comes from one.
};
using Corrections = std::vector<Correction>;

class SettingSearch {
 public:
  explicit SettingSearch(Search& s)
      : s_(s), own_(settings_of(s.converted)), right_(settings_of(s.original)) {
    for (const Setting& setting : own_) ++surplus_[key_of(s.converted, setting)];
    for (const Setting& setting : right_) --surplus_[key_of(s.original, setting)];
  }

  // Gives nodes the settings of the original's nodes of the same op.
  void copy(bool are_vouched) {
    std::set<std::string> tried;
    Corrections in_order;
    for (size_t c = 0; c < s_.converted.nodes.size() && s_.is_open(); ++c) {
      const onnx::Node& node = s_.converted.nodes[c];
      const auto is_like = [&](const onnx::Node& other) {
        return family_of(other) == family_of(node);
      };
      int64_t place = std::count_if(s_.converted.nodes.begin(),
                                    s_.converted.nodes.begin() + static_cast<int64_t>(c), is_like);
      for (size_t o = 0; o < s_.original.nodes.size(); ++o) {
        if (!is_like(s_.original.nodes[o])) continue;
        Corrections all = differences(c, o);
        if (!are_vouched)
          std::erase_if(all, [&](const Correction& x) {
            return is_vouched(x.setting) && !x.setting.is_default;
          });
        for (const Correction& one : all) {
          if (tried.insert(fmt::format("{} {} {}", c, one.setting.name, value_text(one.right)))
                  .second)
            attempt({one});
        }
        if (all.size() > 1) attempt(all);
        if (place-- == 0) in_order.insert(in_order.end(), all.begin(), all.end());
      }
    }
    if (in_order.size() > 1) attempt(in_order);
  }

  // For settings that the original has in another form, or not at all.
  void guess(bool are_given_attributes) {
    for (const Setting& setting : own_) {
      if (is_vouched(setting) || (!setting.operand && !setting.is_default) != are_given_attributes)
        continue;
      if (!s_.is_open()) return;
      if (std::holds_alternative<double>(*setting.value)) {
        fit(setting);
        continue;
      }
      std::set<std::string> tried = {value_text(setting.value)};
      for (const SettingValue& value : other_values_of(setting)) {
        if (tried.insert(value_text(value)).second) attempt({{setting, value}});
      }
      if (are_given_attributes) attempt({{setting, std::nullopt}});
    }
  }

  // Gives constants the attributes of those of the original's ops that are written out here.
  void write_out() {
    for (const Setting& other : right_) {
      const onnx::Node& fused = s_.original.nodes[other.node];
      const bool is_number = !other.operand && std::holds_alternative<double>(*other.value);
      const auto has_it = [&](const Setting& x) {
        return value_text(x.value) == value_text(other.value);
      };
      if (!is_number || s_.converted.count_like(fused) > 0 || is_product(fused) ||
          fused.op_type == "BatchNormalization" || std::ranges::any_of(own_, has_it))
        continue;
      for (const Setting& setting : own_) {
        if (setting.operand && std::holds_alternative<double>(*setting.value))
          attempt({{setting, other.value, other}});
      }
    }
  }

 private:
  // Whether the original has this value at least as often, in such nodes.
  bool is_vouched(const Setting& setting) const {
    return setting.value && surplus_.at(key_of(s_.converted, setting)) <= 0;
  }

  static std::string key_of(const Part& part, const Setting& setting) {
    return fmt::format("{} {} {}", family_of(part.nodes[setting.node]), setting.name,
                       value_text(setting.value));
  }

  Corrections differences(size_t c, size_t o) const {
    const auto find = [](const std::vector<Setting>& all, size_t node, const std::string& name) {
      return std::ranges::find_if(
          all, [&](const Setting& x) { return x.node == node && x.name == name; });
    };
    Corrections found;
    for (const Setting& setting : own_) {
      if (setting.node != c) continue;
      const auto partner = find(right_, o, setting.name);
      if (partner == right_.end()) {
        if (!setting.operand && !setting.is_default && !setting.name.starts_with("activation"))
          found.push_back({setting, std::nullopt});
      } else if (value_text(partner->value) != value_text(setting.value)) {
        found.push_back({setting, partner->value, *partner});
      }
    }
    for (const Setting& partner : right_) {
      if (partner.node != o || partner.operand || partner.is_default ||
          find(own_, c, partner.name) != own_.end())
        continue;
      found.push_back({{c, partner.name, std::nullopt}, partner.value, partner});
    }
    return found;
  }

  Search::Trial undo(const Corrections& corrections) {
    return s_.undo([&](Part& part) {
      for (const Correction& x : corrections) x.setting.assign(part, x.right);
    });
  }

  void attempt(Corrections corrections) {
    const Search::Trial trial = undo(corrections);
    if (!s_.fits(trial)) return;
    // Some differences are only in the spelling.
    for (size_t i = corrections.size(); corrections.size() > 1 && i-- > 0;) {
      Corrections fewer = corrections;
      fewer.erase(fewer.begin() + static_cast<int64_t>(i));
      if (s_.fits(undo(fewer))) corrections = std::move(fewer);
    }
    s_.offer(trial, [&] { return name(corrections); });
  }

  Diagnosis name(const Corrections& corrections) const {
    const auto& [setting, right, partner] = corrections[0];
    const onnx::Node& node = s_.converted.nodes[setting.node];
    std::string fault = node.name + " " + setting.name;
    onnx::Names original_nodes;
    if (partner) original_nodes = {s_.original.nodes[partner->node].name};
    if (setting.operand) fault = node.inputs[*setting.operand];
    if (setting.operand && partner && partner->operand) {
      const onnx::Node& other = s_.original.nodes[partner->node];
      if (auto inner = explain_constant(s_, node, fault, other, other.inputs[*partner->operand]))
        return *inner;
      fault += " " + other.inputs[*partner->operand];
    }
    onnx::Names nodes;
    onnx::Names texts;
    for (const Correction& x : corrections) {
      nodes.push_back(s_.converted.nodes[x.setting.node].name);
      const std::string place =
          nodes.back() == node.name ? "" : "in " + s_.converted.describe(nodes.back()) + ", ";
      texts.push_back(place + x.setting.change_text(s_.converted, x.right));
    }
    return named(setting.operand ? "changed-operand" : "changed-attribute",
                 {s_.converted.describe(node.name), fmt::format("{}", fmt::join(texts, "; "))},
                 nodes, original_nodes, fault);
  }

  std::vector<SettingValue> other_values_of(const Setting& setting) const {
    std::vector<SettingValue> values;
    for (const Setting& other : right_) {
      if (other.name == setting.name) values.push_back(other.value);
    }
    const onnx::Node& node = s_.converted.nodes[setting.node];
    if (setting.name == "approximate")
      values.insert(values.end(), {std::string("none"), std::string("tanh")});
    if (setting.name == "activation") {
      for (const onnx::Node& other : s_.original.nodes) values.emplace_back(other.op_type);
    }
    if (setting.name == "activation_params") {
      for (const onnx::Node& other : s_.original.nodes) {
        if (const auto bounds = bounds_of(s_.original, other))
          values.emplace_back(Numbers{bounds->low, bounds->high});
        if (other.op_type == "LeakyRelu")
          values.emplace_back(Numbers{real_of(other, "alpha", 0.01F)});
        if (other.op_type == "HardSigmoid")
          values.emplace_back(Numbers{real_of(other, "alpha", 0.2F), real_of(other, "beta", 0.5)});
      }
    }
    for (const Setting& other : right_) {
      // A Pad that was folded into a window also has the batch and the channels.
      const Ints* pads = setting.name == "pads" && other.name == "pads"
                             ? std::get_if<Ints>(&*other.value)
                             : nullptr;
      if (pads == nullptr || pads->size() < 6 || s_.original.nodes[other.node].op_type != "Pad")
        continue;
      Ints spatial;
      for (size_t i = 0; i < pads->size(); ++i) {
        if (i % (pads->size() / 2) >= 2) spatial.push_back((*pads)[i]);
      }
      values.emplace_back(spatial);
    }
    const Numbers own = numbers_in(setting.value);
    if (own.size() != 1) return values;
    const auto add = [&](int64_t x) {
      values.push_back(std::holds_alternative<Ints>(*setting.value) ? SettingValue(Ints{x})
                                                                    : SettingValue(x));
    };
    if (is_among(setting.name, "axis axes") && s_.converted_shapes.contains(operand_of(node, 0))) {
      for (int64_t axis = 1; axis <= std::ssize(s_.converted_shapes.at(node.inputs[0])); ++axis)
        add(-axis);
    } else if (setting.name.ends_with("heads") || setting.name == "num_groups") {
      for (const auto& [tensor, shape] : s_.original_shapes) {
        if (shape.size() > 2) add(shape[1]);
      }
    } else if (!setting.operand && (own[0] == 0 || own[0] == 1)) {
      add(own[0] == 0 ? 1 : 0);
    }
    return values;
  }

  // The original's numbers, also as a divisor, a square or a root would stand for them.
  Numbers likely_numbers(const Setting& setting) const {
    const onnx::Signature signature =
        onnx::signature_of(s_.converted.nodes[setting.node], s_.converted.opset);
    const auto declared = signature.attributes.find(setting.name);
    Numbers likely = declared != signature.attributes.end()
                         ? numbers_in(declared->second.default_value)
                         : Numbers();
    likely.insert(likely.end(), {0, 1});
    for (const Setting& other : right_) {
      if (!std::holds_alternative<double>(*other.value)) continue;
      const double x = std::get<double>(*other.value);
      likely.insert(likely.begin(), x);
      likely.insert(likely.end(), {1 / x, x * x, std::sqrt(x), 1 / std::sqrt(x)});
    }
    std::erase_if(likely, is_non_finite);
    return likely;
  }

  // By the secant method. A number that the original has is then preferred to the fitted one.
  void fit(const Setting& setting) {
    const Numbers ideal = sampled(s_.pair.ideal);
    const double own = std::get<double>(*setting.value);
    const Numbers likely = likely_numbers(setting);
    struct Point {
      double x;
      Search::Trial trial;
    };
    const auto at = [&](double x) { return Point{x, undo({{setting, x}})}; };
    const auto is_nearer = [](const Point& a, const Point& b) {
      return a.trial.distance < b.trial.distance;
    };
    std::vector<Point> points = {{own, {s_.pair.apart, s_.pair.result}}};
    for (const double x : {own == 0 ? 1e-3 : own / 2, own * 2, likely[0]}) {
      if (std::ranges::count(points, x, &Point::x) == 0) points.push_back(at(x));
    }
    for (int round = 0; round < 8; ++round) {
      std::ranges::stable_sort(points, is_nearer);
      const Numbers first = sampled(points[0].trial.results);
      const Numbers second = sampled(points[1].trial.results);
      if (points[0].trial.distance < 1e-6 || first.size() != ideal.size() ||
          second.size() != ideal.size())
        break;
      double along = 0;
      double length = 0;
      for (size_t i = 0; i < ideal.size(); ++i) {
        const double change = second[i] - first[i];
        if (!std::isfinite(change + ideal[i])) continue;
        along += (ideal[i] - first[i]) * change;
        length += change * change;
      }
      double x = points[0].x + (points[1].x - points[0].x) * along / length;
      if (!std::isfinite(x)) break;
      // An epsilon or a divisor does not change its sign, but a step can overshoot that far.
      if (x * points[0].x < 0 && round < 4 && setting.name != "constant") x = points[0].x / 16;
      points.push_back(at(x));
      if (points.back().trial.distance > 0.9 * points[round == 0 ? 1 : 0].trial.distance) break;
    }
    const Point best = *std::ranges::min_element(points, is_nearer);
    if (best.trial.distance > 0.7 * s_.pair.apart) return;
    // One that is as good as 0 is the original's smallest, and not 0 itself.
    const auto is_near = [&](double x) {
      return std::abs(x - best.x) <= 0.5 * std::abs(own - best.x);
    };
    std::set<double> tried;
    for (const double x : likely) {
      if (is_near(x) && tried.insert(x).second) attempt({{setting, x}});
    }
    s_.offer(best.trial, [&] { return name({{setting, to_three_digits(best.x)}}); });
  }

  static Numbers sampled(const Tensors& tensors) {
    Numbers numbers;
    for (const Tensor& tensor : tensors) {
      const Tensor floats = floats_of(tensor);
      const std::span<const float> x = span_of(floats);
      for (const int64_t i : sample_of(tensor.count())) numbers.push_back(x[i]);
    }
    return numbers;
  }

  Search& s_;
  std::vector<Setting> own_;
  std::vector<Setting> right_;
  std::map<std::string, int> surplus_;
};

void try_original_opset(Search& s) {
  for (const onnx::Node& node : s.converted.nodes) {
    if (!is_among(node.op_type, "Softmax LogSoftmax Hardmax") ||
        (s.converted.opset < 13) == (s.original.opset < 13))
      continue;
    s.offer(s.undo([&](Part& part) { part.opset = s.original.opset; }), [&] {
      return named("changed-attribute/opset",
                   {s.converted.describe(node.name), std::to_string(s.converted.opset),
                    std::to_string(s.original.opset)},
                   {node.name});
    });
  }
}

}  // namespace

void try_original_settings(Search& s) {
  SettingSearch search(s);
  search.copy(false);
  search.write_out();
  try_original_opset(s);
}

void try_guessed_attributes(Search& s) { SettingSearch(s).guess(true); }

void try_remaining_settings(Search& s) {
  SettingSearch search(s);
  search.guess(false);
  search.copy(true);
}

}  // namespace samewise::conformance::conversion::causes
