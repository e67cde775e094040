#include "conformance/diff/subgraph_search.hpp"

#include "conformance/cases/random.hpp"
#include "conformance/diff/distance.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/latitude/latitude.hpp"

namespace samewise::conformance {
namespace {

// Each costs a few dozen runs of sub-models.
constexpr size_t most_sets = 4;

// A model that amplifies rounding mostly does so in many places. With more intermediate elements
// than this, only the first is narrowed down.
constexpr int64_t most_elements_searched_again = 200 << 20;

// An error that is this many times larger than another has another cause.
constexpr double far_larger = 32;

// A smaller error beside huge elements may be that of one sum which cancels.
constexpr double least_visible_error = 1e-2;

// Four times the most that one rounding to 8 bits changes. A model that may round so throughout can
// be further off than this, and still not differ visibly.
constexpr double faint_error = 0x1p-6;

// A sum that absorbs a scale may multiply its terms first, and is then allowed to overflow.
bool terms_may_overflow(const Case& c) {
  double product = 1;
  double count = 1;
  for (const Source& source : c.sources) {
    double largest = 1;
    for (const double x : numbers_of(source.tensor)) largest = std::max(largest, std::abs(x));
    product *= largest;
    count = std::max(count, static_cast<double>(source.tensor.count()));
  }
  return product * count >= highest(c.dtype);
}

// Each element is moved by a few roundoffs, up or down.
Tensor jittered(const Tensor& tensor, Random& random) {
  if (!is_float(tensor.dtype())) return tensor;
  const double step = 4 * Format::of(tensor.dtype()).roundoff();
  return tensor_of(tensor.dtype(), tensor.shape(), mapped(numbers_of(tensor), [&](double x) {
                     return x * (1 + random.sign() * step);
                   }));
}

struct SubgraphTester {
  const SplitModel& split;
  const Judge& judge;
  Subject& subject;

  // How far the nodes' outputs are from the reference's; 0 unless that is visible.
  double difference(const NodeSet& nodes) const {
    double relative = 0;
    const bool differs = probe(nodes, [&](const Submodel& part, const Tensors& outputs) {
      const Tensors expected = split.recorded(part.outputs);
      relative = Distance::between(expected, outputs).relative;
      return visibly_differs(part.c.graph(), judge.allow(), expected, outputs);
    });
    return !differs ? 0 : relative > 0 ? relative : infinity;
  }

  bool differs_faintly(const NodeSet& nodes) const {
    return probe(nodes, [&](const Submodel& part, const Tensors& outputs) {
      return unmasked_distance(split.recorded(part.outputs), outputs) > faint_error;
    });
  }

  // Whether smooth nodes do far worse together than one at a time, with rounding added in between.
  // Worst-case bounds can be too wide to show that. Whether a discontinuity amplifies is chance, so
  // this says nothing about a set that has one.
  bool is_worse_together(const NodeSet& nodes) const {
    if (nodes.size() < 2 || nodes.size() > SplitModel::most_bounded_nodes) return false;
    const Submodel part = split.submodel(nodes);
    if (has_node_with(part.c, Property::jumps)) return false;
    double together = difference(nodes);
    if (std::isinf(together) && terms_may_overflow(part.c)) return false;
    const Tensors expected = split.recorded(part.outputs);
    const bool is_masked = probe(nodes, [&](const Submodel&, const Tensors& outputs) {
      const double unmasked = unmasked_distance(expected, outputs);
      if (unmasked < std::max(least_visible_error, far_larger * together)) return false;
      together = unmasked;
      return true;
    });
    Random random(0, part.c.id);
    for (int trial = 0; trial < 6; ++trial) {
      const std::optional<Tensors> apart = run_apart(nodes, part.outputs, random);
      if (!apart) return false;
      const double error = is_masked ? unmasked_distance(expected, *apart)
                                     : Distance::between(expected, *apart).relative;
      if (together <= far_larger * error) return false;
    }
    return true;
  }

  bool is_out_of_bounds(const NodeSet& nodes) const {
    return nodes.size() > 1 && probe(nodes, [&](const Submodel& part, const Tensors& outputs) {
             return !compare(expectation_for(judge, subject, part.c), outputs).passed();
           });
  }

  std::optional<Tensors> run_apart(const NodeSet& nodes, const onnx::Names& wanted,
                                   Random& random) const {
    TensorsByName own;
    for (const size_t node : nodes) {
      Submodel part = split.submodel({node}, own);
      part.c.is_bulk = part.c.as_deployed = true;
      Outcome outcome{Outcome::Status::declined};
      if (!part.c.nodes.empty()) outcome = subject.run(part.c);
      if (outcome.status == Outcome::Status::declined) outcome.outputs = judge.compute(part.c);
      if (outcome.outputs.size() != part.outputs.size()) return std::nullopt;
      for (size_t k = 0; k < part.outputs.size(); ++k) {
        own[part.outputs[k]] = jittered(outcome.outputs[k], random);
      }
    }
    Tensors outputs;
    for (const std::string& name : wanted) outputs.push_back(own.at(name));
    return outputs;
  }

  // A subject that crashes on a set of nodes fails every test.
  template <class Test>
  bool probe(const NodeSet& nodes, const Test& fails) const {
    if (nodes.empty()) return false;
    Submodel part = split.submodel(nodes);
    part.c.is_bulk = true;
    const Outcome outcome = subject.run(part.c);
    return outcome.ran() ? fails(part, outcome.outputs)
                         : outcome.status != Outcome::Status::declined;
  }
};

// The least count for which `holds` is true, given that it is for `most`.
size_t least_count(size_t most, const std::function<bool(size_t)>& holds) {
  size_t low = 0;
  // Small sub-models are the cheap ones, so the counts double before they are halved.
  for (size_t count = 2; count < most; count *= 2) {
    if (holds(count)) {
      most = count;
    } else {
      low = count;
    }
  }
  while (low + 1 < most) {
    const size_t middle = (low + most) / 2;
    (holds(middle) ? most : low) = middle;
  }
  return most;
}

}  // namespace

NodeSet minimised(NodeSet nodes, const std::function<bool(const NodeSet&)>& holds) {
  nodes.resize(least_count(nodes.size(), [&](size_t count) {
    return holds(NodeSet(nodes.begin(), nodes.begin() + count));
  }));
  const size_t kept = least_count(
      nodes.size(), [&](size_t count) { return holds(NodeSet(nodes.end() - count, nodes.end())); });
  nodes.erase(nodes.begin(), nodes.end() - kept);
  // What is left may still hold nodes of other branches. Runs of them go first, then single ones.
  for (size_t run = std::max<size_t>(nodes.size() / 4, 1); run > 0; run /= 2) {
    for (size_t start = 0; start + run <= nodes.size() && run < nodes.size();) {
      NodeSet fewer = nodes;
      fewer.erase(fewer.begin() + start, fewer.begin() + start + run);
      if (holds(fewer)) {
        nodes = std::move(fewer);
      } else {
        start += run;
      }
    }
  }
  return nodes;
}

SubgraphResults search_subgraphs(const SplitModel& split, const Judge& judge, Subject& subject,
                                 NodeSet close, NodeSet passing, double whole_distance) {
  const SubgraphTester tester{split, judge, subject};
  const auto is_wrong = [&](const NodeSet& nodes) { return tester.is_out_of_bounds(nodes); };
  // The bounds of a set say nothing if one of its nodes is out of them alone.
  const auto within_bounds = [&](NodeSet nodes) {
    std::erase_if(nodes, [&](size_t node) { return !std::ranges::binary_search(passing, node); });
    return nodes;
  };
  SubgraphResults found;
  // Without its last node a set can neither be fused nor amplify, so the search gets past it.
  const auto note = [&](std::vector<NodeSet>& list, NodeSet nodes) {
    std::erase(close, nodes.back());
    if (&list != &found.amplifiers) std::erase(passing, nodes.back());
    list.push_back(std::move(nodes));
  };
  const auto has_room = [&] {
    const bool is_costly = split.recorded_elements() > most_elements_searched_again;
    found.is_complete = found.count() < most_sets && (found.amplifiers.empty() || !is_costly);
    return found.is_complete;
  };

  for (double whole = 0; has_room() && (whole = tester.difference(close)) > 0;) {
    // The largest difference goes first. A small one on the way to it, such as a cancellation
    // inside a fused pattern, would else be taken out and break the pattern up.
    const NodeSet suspects = minimised(close, [&](const NodeSet& nodes) {
      return tester.difference(nodes) >= std::min(whole, far_larger) / far_larger;
    });
    // The last node may only amplify a fault before it, and widen the bounds as it does.
    const NodeSet bounded = within_bounds(suspects);
    const NodeSet before_last = within_bounds({suspects.begin(), suspects.end() - 1});
    if (is_wrong(bounded)) {
      note(found.faults, minimised(bounded, is_wrong));
    } else if (is_wrong(before_last)) {
      note(found.faults, minimised(before_last, is_wrong));
    } else if (tester.is_worse_together(suspects)) {
      note(found.worse_together, suspects);
    } else {
      note(found.amplifiers, suspects);
    }
  }
  // In a small model the bounds also find a fault that hardly shows in the outputs.
  if (split.is_small()) {
    while (is_wrong(passing) && has_room()) note(found.faults, minimised(passing, is_wrong));
  } else if (found.count() == 0 && whole_distance > faint_error) {
    // Allowed rounding may well add up to this much, so only the bounds can make it a finding.
    const auto shows = [&](const NodeSet& nodes) { return tester.differs_faintly(nodes); };
    while (shows(passing) && has_room()) {
      const NodeSet suspects = minimised(passing, shows);
      if (suspects.size() > SplitModel::most_bounded_nodes || !is_wrong(suspects)) break;
      note(found.faults, minimised(suspects, is_wrong));
    }
  }
  return found;
}

}  // namespace samewise::conformance
