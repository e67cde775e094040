// Rivals from the schema: programs near a case's ONNX nodes, which the subject may compute in their
// place. docs/cause-search.md describes the method.
#pragma once

#include "conformance/cases/random.hpp"
#include "conformance/causes/evidence.hpp"

namespace samewise::conformance {

// What a subject computes in place of a case's nodes.
struct Explanation {
  // In ONNX's words, with the values of the case that it was found on.
  Cause cause;
  // Equal for the cases of one op that show one fault, whatever their values.
  std::string key;
  // It has a fitted number, two edits or a far-fetched one. So a specific rival that fits is
  // better.
  bool is_elaborate = false;
};

// The simplest nearby program that gives all of the subject's outputs, in their shapes, and then
// predicts them on fresh inputs. The case is one ONNX node, or a few that are only wrong together;
// one without an ONNX model is exported. The work is bounded by the case's size, so a large case
// needs no shrinking first. It runs the subject a few times if the case is large, or a program
// fits.
std::optional<Explanation> search_nearby(const Judge& judge, Subject& subject,
                                         const Evidence& evidence, Random& random);

// For nodes that only move elements: which ones the subject reads in place of the right ones, as
// its output on distinct numbers shows and fresh inputs confirm.
std::optional<Explanation> read_index_map(const Judge& judge, Subject& subject,
                                          const Evidence& evidence, Random& random);

// Where the wrong elements lie, and which operands move them, to follow "the wrong elements". Empty
// if nothing can be said. It runs the subject once for each of a few operands.
std::string locate_errors(const Judge& judge, Subject& subject, const Evidence& evidence,
                          Random& random);

// The same explanation in the words of another failing case, such as a shrunk one, if the same
// edits give its outputs too. The key stays. It tries few programs, and never runs the subject.
std::optional<Explanation> also_explains(const Judge& judge, const Explanation& known,
                                         const Evidence& evidence);

}  // namespace samewise::conformance
