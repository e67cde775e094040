// Changed weights.
#include "conformance/conversion/causes/relation.hpp"
#include "conformance/conversion/causes/search.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

bool is_rounding_of(const Tensor& stored, const Tensor& right, const Storage& storage) {
  return storage.for_strays(stored, right, 0, [](int64_t, size_t) { return false; });
}

void replace_weight(Part& part, const std::string& name, const Tensor& floats) {
  part.weights[name] = onnx::Weight::of(converted(floats, part.weights[name].dtype));
}

// A weight of the converted region, and what has been confirmed as right in its place.
class WeightFault {
 public:
  WeightFault(Search& s, const std::string& name, const Counterpart& counterpart)
      : s_(s),
        name_(name),
        counterpart_(counterpart),
        storage_(s.pair.converted.storage.at(name)),
        stored_(s.pair.weights.at(name).stored),
        right_(counterpart.make()),
        reader_(s.converted.nodes[s.converted.readers(name).at(0)]),
        place_(s.converted.describe(reader_.name)) {}

  // Nothing if a quantiser only chose other integers than the nearest.
  std::optional<Diagnosis> name() const {
    onnx::Names original_nodes;
    if (const std::vector<size_t> readers = s_.original.readers(counterpart_.weight);
        !readers.empty()) {
      const onnx::Node& right = s_.original.nodes[readers[0]];
      if (auto inner = explain_constant(s_, reader_, name_, right, counterpart_.weight))
        return inner;
      original_nodes = {right.name};
    }
    std::optional<Diagnosis> found = wrong_axis();
    if (!found) found = of_another_node();
    if (!found) found = wrong_folding();
    if (!found) found = described();
    if (found) found->original_nodes = original_nodes;
    return found;
  }

 private:
  Diagnosis diagnosis(std::string_view cause, std::array<std::string, 4> arguments,
                      bool blames_scale = false) const {
    onnx::Names nodes = {reader_.name};
    if (!storage_.node.empty())
      nodes.insert(blames_scale ? nodes.begin() : nodes.end(), storage_.node);
    return named(cause, std::move(arguments), std::move(nodes), {}, storage_.name);
  }

  std::optional<Diagnosis> wrong_axis() const {
    const Shape shape = stored_.shape();
    if (storage_.scales.size() < 2 || storage_.block > 0) return std::nullopt;
    const Ints strides = dense_strides(shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != storage_.size || strides[axis] == storage_.inner) continue;
      const Tensor codes = stored_.copy();
      const std::span<float> x = codes.elements<float>();
      storage_.all_of(codes.count(), [&](int64_t i, size_t k) {
        x[i] = static_cast<float>(std::round(x[i] / storage_.scales[k]) + storage_.zero_points[k]);
        return true;
      });
      Storage other = storage_;
      other.inner = strides[axis];
      other.dequantise(codes);
      if (!is_rounding_of(codes, right_, other)) continue;
      const int64_t own = std::ranges::find(strides, storage_.inner) - strides.begin();
      return diagnosis("changed-attribute",
                       {s_.converted.describe(storage_.node),
                        fmt::format("`axis` is {}, where the scales belong to axis {}", own, axis)},
                       true);
    }
    return std::nullopt;
  }

  std::optional<Diagnosis> of_another_node() const {
    const auto [low, high] = std::ranges::minmax(span_of(stored_));
    if (low == high) return std::nullopt;
    for (const auto& [other, weight] : s_.original.source->model().definition().weights) {
      if (other == counterpart_.weight || weight.shape != stored_.shape() ||
          !is_float(weight.dtype))
        continue;
      if (!is_rounding_of(stored_, floats_of(weight.constant.read()), storage_)) continue;
      const auto reads_it = [&](const onnx::Node& node) {
        return std::ranges::count(node.inputs, storage_.name) +
                   std::ranges::count(node.inputs, name_) >
               0;
      };
      const bool is_rewired =
          storage_.name == other ||
          std::ranges::count_if(s_.converted.source->model().nodes(), reads_it) >
              (storage_.node.empty() || storage_.node == reader_.name ? 1 : 2);
      Diagnosis found =
          is_rewired
              ? diagnosis("changed-operand/tensor", {place_, storage_.name, counterpart_.weight})
              : diagnosis("changed-weight",
                          {storage_.name, place_,
                           fmt::format("holds the original's \"{}\" in place of \"{}\"", other,
                                       counterpart_.weight)});
      // Two that are swapped are one fault.
      found.cause.key =
          fmt::format("{} {} {}", exchanged_weights_key, std::min(other, counterpart_.weight),
                      std::max(other, counterpart_.weight));
      return found;
    }
    return std::nullopt;
  }

  // Folds the original's BatchNormalization again, in ways that tools get wrong.
  std::optional<Diagnosis> wrong_folding() const {
    const auto norm =
        std::ranges::find(s_.original.nodes, counterpart_.folded_node, &onnx::Node::name);
    if (norm == s_.original.nodes.end() || norm->op_type != "BatchNormalization")
      return std::nullopt;
    const auto gives_it = [&](const std::function<void(Part&, size_t)>& edit) {
      Part part = s_.original;
      edit(part, norm - s_.original.nodes.begin());
      return std::ranges::any_of(
          counterparts_in(part, stored_.shape(), s_.converted), [&](const Counterpart& other) {
            const Tensor right = other.folded_node == norm->name ? other.make() : Tensor();
            return right && storage_.for_strays(stored_, right, 1e-5 * mean_magnitude(right),
                                                [](int64_t, size_t) { return false; });
          });
    };
    const auto found = [&](const std::string& how) {
      return diagnosis("changed-weight/folding",
                       {storage_.name, place_, s_.original.describe(norm->name), how});
    };
    for (const double epsilon : {0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1}) {
      if (!gives_it([&](Part& part, size_t n) { part.nodes[n].attributes["epsilon"] = epsilon; }))
        continue;
      return found(fmt::format("with an `epsilon` of {:g} in place of {:g}", epsilon,
                               real_of(*norm, "epsilon", 1e-5)));
    }
    for (size_t k = 1; k < norm->inputs.size(); ++k) {
      const auto neutral = [&](double) { return k == 1 || k == 4 ? 1.0 : 0.0; };
      if (gives_it([&](Part& part, size_t n) {
            part.set_operand(n, k, part.add(mapped(part.constant(*norm, k), neutral)));
          })) {
        return found("without its " + operand_text(s_.original, *norm, k));
      }
    }
    return std::nullopt;
  }

  // Whether the changed elements widen the range, and the step then does much of the harm.
  bool is_spoilt_by_outliers() const {
    const auto largest = [](const Tensor& x) {
      return std::abs(std::ranges::max(span_of(x), {}, [](float y) { return std::abs(y); }));
    };
    if (largest(stored_) < 3 * largest(right_)) return false;
    const Tensor rounded = stored_.copy();
    storage_.for_strays(stored_, right_, 0, [&](int64_t i, size_t) {
      rounded.elements<float>()[i] = span_of(right_)[i];
      return true;
    });
    Part part = s_.converted;
    replace_weight(part, name_, rounded);
    return distance(s_.pair.ideal, part.run()) >= s_.pair.apart / 8;
  }

  std::optional<Diagnosis> described() const {
    const auto [low, high] = std::ranges::minmax(span_of(right_));
    const double largest = -low > high ? low : high;
    if (is_narrow(storage_.dtype) && std::abs(largest) > highest(storage_.dtype) &&
        storage_.scales.empty() && !is_all_finite({stored_})) {
      return diagnosis("overflow/constant",
                       {dtype_name(storage_.dtype),
                        fmt::format("the weight \"{}\" of {}", storage_.name, place_),
                        "its elements should reach " + three_digits(largest),
                        fmt::format("{:.5g}", highest(storage_.dtype))});
    }
    const Relation relation = relation_of(right_, stored_, storage_);
    if (storage_.bits > 0) {
      if (relation.kind == Relation::noisy && s_.pair.apart <= s_.pair.noise) return std::nullopt;
      if (relation.kind == Relation::clipped)
        return diagnosis("clipped-range/weight", {storage_.name, place_, relation.text});
      if (relation.kind == Relation::rounded)
        return diagnosis("coarse-step/weight", {storage_.name, place_, relation.text});
      if (relation.kind == Relation::few_elements && is_spoilt_by_outliers()) {
        return diagnosis(
            "coarse-step/weight",
            {storage_.name, place_, relation.text + ", and those outliers set the scale"});
      }
      if (relation.kind == Relation::scaled || relation.kind == Relation::shifted) {
        return diagnosis("changed-operand/dequantisation",
                         {relation.kind == Relation::scaled ? "scale" : "zero point",
                          s_.converted.describe(storage_.node), storage_.name, relation.text},
                         true);
      }
    }
    if (!is_float(s_.converted.weights.at(name_).dtype)) {
      return diagnosis("changed-operand", {place_, fmt::format("the constant \"{}\" {}",
                                                               storage_.name, relation.text)});
    }
    if (counterpart_.folded_node.empty())
      return diagnosis("changed-weight", {storage_.name, place_, relation.text});
    return diagnosis(
        "changed-weight/folded",
        {storage_.name, place_, s_.original.describe(counterpart_.folded_node), relation.text});
  }

  Search& s_;
  const std::string& name_;
  const Counterpart& counterpart_;
  const Storage& storage_;
  Tensor stored_;
  Tensor right_;
  const onnx::Node& reader_;
  std::string place_;
};

double likeness(const Tensor& a, const Tensor& b) {
  const std::span<const float> x = span_of(a);
  const std::span<const float> y = span_of(b);
  double product = 0;
  double square = 0;
  for (const int64_t i : sample_of(a.count())) {
    product += double{x[i]} * y[i];
    square += double{y[i]} * y[i];
  }
  const double projection = std::abs(product) / std::sqrt(square);
  return std::isfinite(projection) ? projection : 0;
}

// The weights of a node that are more than a setting.
onnx::Names weights_read_by(const Search& s, const onnx::Node& node) {
  onnx::Names names;
  for (const std::string& name : node.inputs) {
    const Tensor x = s.converted.constant(name);
    if (!x || std::ranges::count(names, name) > 0) continue;
    const bool is_setting = is_float(x.dtype()) ? x.count() == 1 && !is_product(node)
                                                : x.rank() <= 1 && x.count() <= 2 * SW_MAX_RANK;
    if (!is_setting && x.count() > 0) names.push_back(name);
  }
  return names;
}

void try_counterparts(Search& s, const std::string& name, Counterpart::Form farthest) {
  const Tensor own = floats_of(s.converted.constant(name));
  for (const Counterpart& counterpart : counterparts_in(s.original, own.shape(), s.converted)) {
    if (counterpart.form > farthest || !s.is_open()) continue;
    const Tensor right = counterpart.make();
    if (is_rounding_of(own, right, {})) continue;
    s.offer(s.undo([&](Part& part) { replace_weight(part, name, right); }),
            [&] { return WeightFault(s, name, counterpart).name(); });
  }
}

// A wrong scale or a wrong folding changes a weight and its bias.
void try_together(Search& s, const onnx::Names& names) {
  for (const Counterpart::Form form :
       {Counterpart::folded, Counterpart::same, Counterpart::rearranged}) {
    std::vector<Counterpart> chosen;
    for (const std::string& name : names) {
      std::vector<Counterpart> all =
          counterparts_in(s.original, s.converted_shapes.at(name), s.converted);
      std::erase_if(all, [&](const Counterpart& x) { return x.form != form; });
      if (all.empty() || !s.is_open()) break;
      const Numbers scores = list_of(all, [&](const Counterpart& x) {
        return likeness(s.pair.weights.at(name).stored, x.make());
      });
      chosen.push_back(all[std::ranges::max_element(scores) - scores.begin()]);
    }
    if (chosen.size() < names.size()) continue;
    const Search::Trial trial = s.undo([&](Part& part) {
      for (size_t i = 0; i < names.size(); ++i) replace_weight(part, names[i], chosen[i].make());
    });
    s.offer(trial, [&] { return WeightFault(s, names[0], chosen[0]).name(); });
  }
}

// It is the original that has nodes folded into its weights.
void try_folded_original(Search& s) {
  for (const onnx::Node& right : s.original.nodes) {
    std::map<std::string, Counterpart> folded;
    for (size_t k = 1; is_product(right) && k < right.inputs.size(); ++k) {
      if (!s.original.constant(right, k)) continue;
      double best = -1;
      const Tensor own = floats_of(s.original.constant(right, k));
      for (const Counterpart& x : counterparts_in(s.converted, own.shape(), s.original)) {
        const double score = x.form == Counterpart::folded ? likeness(own, x.make()) : -1;
        if (score > best) folded[right.inputs[k]] = x;
        best = std::max(best, score);
      }
    }
    if (folded.empty()) continue;
    const Search::Trial trial = s.redo([&](Part& part) {
      for (const auto& [name, x] : folded) replace_weight(part, name, x.make());
    });
    s.offer(trial, [&]() -> std::optional<Diagnosis> {
      for (const std::string& name : right.inputs) {
        if (!folded.contains(name)) continue;
        const Counterpart& x = folded.at(name);
        const Tensor own = floats_of(s.original.constant(name));
        const Storage loose{.dtype = SW_F16};
        if (loose.for_strays(x.make(), own, 1e-3 * mean_magnitude(own),
                             [](int64_t, size_t) { return false; }))
          continue;
        const std::string& reader = s.converted.nodes[s.converted.readers(x.weight).at(0)].name;
        return named("changed-weight/folded",
                     {s.pair.converted.storage.at(x.weight).name, s.converted.describe(reader),
                      s.converted.describe(x.folded_node), relation_of(own, x.make(), loose).text},
                     {reader, x.folded_node}, {right.name}, name);
      }
      return std::nullopt;
    });
  }
}

}  // namespace

void try_unpaired_weights(Search& s) {
  for (const onnx::Node& node : s.converted.nodes) {
    onnx::Names unpaired;
    for (const std::string& name : weights_read_by(s, node)) {
      const PairedWeight& pair = s.pair.weights.at(name);
      if (!pair.right) unpaired.push_back(name);
      // A square weight that pairs with its own transpose may be the fault.
      if (!pair.right || pair.form == Counterpart::rearranged)
        try_counterparts(s, name, pair.right ? Counterpart::rearranged : Counterpart::scaled);
    }
    if (unpaired.size() > 1) try_together(s, unpaired);
  }
}

void try_remaining_weights(Search& s) {
  onnx::Names seen;
  for (const onnx::Node& node : s.converted.nodes) {
    for (const std::string& name : weights_read_by(s, node)) {
      const PairedWeight& pair = s.pair.weights.at(name);
      if (!pair.right) continue;
      try_counterparts(s, name, Counterpart::folded);
      for (const std::string& other : seen) {
        if (s.converted_shapes.at(other) != s.converted_shapes.at(name) || other == name) continue;
        s.offer(
            s.undo([&](Part& part) { std::swap(part.weights[name], part.weights[other]); }), [&] {
              const std::map<std::string, Storage>& storage = s.pair.converted.storage;
              Diagnosis found =
                  named("changed-weight",
                        {storage.at(name).name, s.converted.describe(node.name),
                         "is swapped with \"" + storage.at(other).name + "\""},
                        {node.name, s.converted.nodes[s.converted.readers(other)[0]].name});
              found.cause.key = fmt::format("{} {}", exchanged_weights_key, storage.at(name).name);
              return found;
            });
      }
      seen.push_back(name);
    }
  }
  try_folded_original(s);
}

}  // namespace samewise::conformance::conversion::causes
