#include "conformance/diff/search.hpp"

#include "conformance/diff/distance.hpp"

namespace samewise::conformance {
namespace {

// Each costs a few dozen runs of sub-models.
constexpr size_t most_sets = 4;
// Beyond these, a graph's bounds are too wide to say anything, or too slow to work out.
constexpr size_t most_bounded_nodes = 64;
constexpr int64_t most_bounded_elements = 4 << 20;

class Prober {
 public:
  Prober(const Dissection& dissection, const Judge& judge, Subject& subject)
      : dissection_(dissection), judge_(judge), subject_(subject) {}

  bool differs(const NodeSet& nodes) const {
    return probe(nodes, [&](const Piece& piece, const Tensors& outputs) {
      return visibly_differs(piece.c.graph(), judge_.allow(), dissection_.recorded(piece.outputs),
                             outputs);
    });
  }

  bool is_out_of_bounds(const NodeSet& nodes) const {
    return nodes.size() > 1 && probe(nodes, [&](const Piece& piece, const Tensors& outputs) {
             return !compare(judge_.expect(piece.c), outputs).passed();
           });
  }

 private:
  // A subject that crashes on a set of nodes fails every test.
  template <class Test>
  bool probe(const NodeSet& nodes, const Test& fails) const {
    if (nodes.empty()) return false;
    Piece piece = dissection_.piece(nodes);
    piece.c.is_bulk = true;
    const Outcome outcome = subject_.run(piece.c);
    return outcome.ran() ? fails(piece, outcome.outputs)
                         : outcome.status != Outcome::Status::declined;
  }

  const Dissection& dissection_;
  const Judge& judge_;
  Subject& subject_;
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

JointResults search_subgraphs(const Dissection& dissection, const Judge& judge, Subject& subject,
                              NodeSet close, NodeSet passing) {
  const Prober prober(dissection, judge, subject);
  const auto differs = [&](const NodeSet& nodes) { return prober.differs(nodes); };
  const auto is_wrong = [&](const NodeSet& nodes) { return prober.is_out_of_bounds(nodes); };
  JointResults found;
  // Without its last node a set can neither be fused nor amplify, so the search gets past it.
  const auto note = [&](std::vector<NodeSet>& list, NodeSet nodes) {
    std::erase(close, nodes.back());
    std::erase(passing, nodes.back());
    list.push_back(std::move(nodes));
  };
  const auto has_room = [&] {
    found.is_complete = found.faults.size() + found.amplifiers.size() < most_sets;
    return found.is_complete;
  };

  while (differs(close) && has_room()) {
    const NodeSet suspects = minimised(close, differs);
    // The last node may only amplify a fault before it, and widen the bounds as it does.
    const NodeSet before_last(suspects.begin(), suspects.end() - 1);
    if (is_wrong(suspects)) {
      note(found.faults, minimised(suspects, is_wrong));
    } else if (is_wrong(before_last)) {
      note(found.faults, minimised(before_last, is_wrong));
    } else {
      note(found.amplifiers, suspects);
    }
  }
  // In a small model the bounds also find a fault that hardly shows in the outputs.
  if (passing.size() <= most_bounded_nodes &&
      dissection.recorded_elements() <= most_bounded_elements) {
    while (is_wrong(passing) && has_room()) note(found.faults, minimised(passing, is_wrong));
  }
  return found;
}

}  // namespace samewise::conformance
