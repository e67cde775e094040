#include "conformance/conversion/ranking.hpp"

#include <set>

#include "conformance/diff/effect.hpp"
#include "conformance/diff/masks.hpp"

namespace samewise::conformance::conversion {
namespace {

// One output of a region, as an error to add to a tensor of the original.
struct Injection {
  size_t region;
  size_t output;
  // Nodes that were inserted change a tensor only for these of the original's nodes. Else empty.
  std::set<size_t> readers = {};
};

Tensor with_error(Alignment& alignment, const Injection& injection, const Tensor& value) {
  const MatchedRegion& region = alignment.regions()[injection.region];
  const Numbers expected = numbers_of(alignment.expected(region)[injection.output]);
  const Numbers actual = numbers_of(alignment.actual(region)[injection.output]);
  if (std::ssize(expected) != value.count())
    throw Error(SW_INVALID_ARGUMENT, "a shape has changed");
  Numbers numbers = numbers_of(value);
  const bool adds = is_float(value.dtype());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double error = actual[i] - expected[i];
    if (actual[i] == expected[i]) continue;
    numbers[i] =
        adds && std::isfinite(error) && numbers[i] != expected[i] ? numbers[i] + error : actual[i];
  }
  return tensor_of(value.dtype(), value.shape(), numbers);
}

std::multimap<std::string, Injection> injections_of(const Alignment& alignment,
                                                    const std::vector<size_t>& regions) {
  std::multimap<std::string, Injection> injections;
  for (const size_t index : regions) {
    const MatchedRegion& region = alignment.regions()[index];
    for (size_t k = 0; k < region.outputs.size(); ++k) {
      const std::string& name = region.outputs[k];
      Injection injection{index, k};
      if (region.original_nodes.empty() && !alignment.converted().is_output(name)) {
        for (const MatchedRegion& later : alignment.regions()) {
          if (std::ranges::count(later.inputs, name) == 0) continue;
          if (later.original_nodes.empty()) {
            injection.readers.clear();
            break;
          }
          injection.readers.insert(later.original_nodes.begin(), later.original_nodes.end());
        }
      }
      injections.emplace(alignment.matches().at(name).original, std::move(injection));
    }
  }
  return injections;
}

Tensors outputs_with_errors(Alignment& alignment, const std::vector<size_t>& regions) {
  SteppedModel& model = alignment.original();
  const auto injections = injections_of(alignment, regions);
  std::unordered_map<std::string, Tensor> changed;
  const auto current = [&](const std::string& name) {
    return changed.contains(name) ? changed.at(name) : model.value(name);
  };
  const auto inject = [&](const std::string& name) {
    for (auto [own, end] = injections.equal_range(name); own != end; ++own) {
      if (own->second.readers.empty())
        changed[name] = with_error(alignment, own->second, current(name));
    }
  };
  for (const onnx::Port& input : model.model().inputs()) inject(input.name);
  for (size_t index = 0; index < model.steps().size(); ++index) {
    const Step& step = model.steps()[index];
    Tensors operands(step.inputs.size());
    bool is_changed = false;
    for (size_t i = 0; i < operands.size(); ++i) {
      const std::string& name = step.inputs[i];
      if (changed.contains(name)) operands[i] = changed.at(name);
      for (auto [own, end] = injections.equal_range(name); own != end; ++own) {
        if (!own->second.readers.contains(step.node)) continue;
        operands[i] =
            with_error(alignment, own->second, operands[i] ? operands[i] : model.value(name));
      }
      is_changed = is_changed || operands[i];
      if (model.readers(name).back() == index && !model.is_output(name)) changed.erase(name);
    }
    if (is_changed) {
      for (size_t i = 0; i < operands.size(); ++i) {
        if (!operands[i]) operands[i] = model.value(step.inputs[i]);
      }
      const Tensors results = model.run(index, operands);
      for (size_t k = 0; k < results.size(); ++k) changed[step.outputs[k]] = results[k];
    }
    std::ranges::for_each(step.outputs, inject);
  }
  return list_of(model.split().outputs(), current);
}

struct Group {
  std::vector<size_t> regions;
  Effect effect;

  double size() const { return effect.rms.value_or(infinity); }
};

}  // namespace

Effect effect_of_regions(Alignment& alignment, const std::vector<size_t>& regions) {
  return effect_of_run(alignment, [&] { return outputs_with_errors(alignment, regions); });
}

Effect effect_of_run(const Alignment& alignment, const std::function<Tensors()>& run) {
  Tensors outputs;
  try {
    outputs = run();
  } catch (const Error& error) {
    if (error.status() != SW_INVALID_ARGUMENT) throw;
    return {.kind = Effect::changed_shape, .rms = infinity};
  }
  const SteppedModel& model = alignment.original();
  Tensors expected;
  for (const std::string& name : model.split().outputs()) {
    const size_t k = expected.size();
    expected.push_back(alignment.ports().outputs()[k] ? model.value(name) : outputs[k]);
  }
  Effect effect = effect_on_output(model.model(), output_distance(expected, outputs));
  effect.rms = Gap::between(expected, outputs).rms;
  return effect;
}

// Each measurement is a run of the rest of the model. So that their number does not grow with the
// model, regions are measured in groups where there are many, and the worst groups are halved.
std::vector<RankedRegion> rank_regions(Alignment& alignment, double whole_error,
                                       const Progress& progress) {
  constexpr size_t most_groups = 96;
  constexpr size_t groups_that_round = 8;
  constexpr size_t most_halvings = 24;
  const std::vector<MatchedRegion>& regions = alignment.regions();
  std::vector<size_t> erring;
  std::vector<size_t> rounding;
  for (size_t index = 0; index < regions.size(); ++index) {
    if (regions[index].gap.largest > 0)
      (regions[index].only_rounds() ? rounding : erring).push_back(index);
  }

  std::vector<Group> groups;
  uint64_t done = 0;
  uint64_t total = std::min(erring.size(), most_groups);
  const auto measure = [&](const std::vector<size_t>& list, size_t shares) {
    shares = std::min(shares, list.size());
    for (size_t k = 0; k < shares; ++k) {
      const auto at = [&](size_t share) {
        return list.begin() + static_cast<int64_t>(share * list.size() / shares);
      };
      const std::vector<size_t> share(at(k), at(k + 1));
      groups.push_back({share, effect_of_regions(alignment, share)});
      total = std::max(total, ++done);
      if (progress && !progress(done, total)) throw Error(SW_CANCELLED, "cancelled");
    }
  };
  measure(erring, most_groups);
  double explained = 0;
  for (const Group& group : groups) {
    if (!is_made_up_for(group.effect, whole_error)) explained = std::hypot(explained, group.size());
  }
  if (whole_error > 2 * explained) measure(std::exchange(rounding, {}), groups_that_round);

  const auto sort_groups = [&] { std::ranges::stable_sort(groups, std::greater{}, &Group::size); };
  for (size_t halvings = 0; halvings < most_halvings; ++halvings) {
    sort_groups();
    const auto worst =
        std::ranges::find_if(groups, [](const Group& g) { return g.regions.size() > 1; });
    if (worst == groups.end() || worst->size() < groups[0].size() / 16) break;
    const std::vector<size_t> halved = worst->regions;
    groups.erase(worst);
    measure(halved, 2);
  }
  sort_groups();

  std::vector<RankedRegion> ranking;
  const auto add_unmeasured = [&](std::vector<size_t> list) {
    std::ranges::stable_sort(list, std::greater{},
                             [&](size_t index) { return regions[index].gap.rms; });
    for (const size_t index : list) ranking.push_back({index});
  };
  for (const Group& group : groups) {
    if (group.regions.size() == 1) ranking.push_back({group.regions[0], group.effect});
  }
  for (const Group& group : groups) {
    if (group.regions.size() > 1) add_unmeasured(group.regions);
  }
  add_unmeasured(rounding);
  return ranking;
}

}  // namespace samewise::conformance::conversion
