// The edits that make nearby programs of a program, each with its words.
#pragma once

#include <fmt/ranges.h>

#include <samewise/onnx/signature.hpp>

#include "conformance/causes/cause.hpp"
#include "conformance/causes/nearby/program.hpp"

namespace samewise::conformance::nearby {

// The search ends with the first stage that has an explanation.
enum class Stage {
  plain,      // Another attribute, constant or op, or something left out.
  misread,    // An operand is read in another way, or nodes are wired in another way.
  far,        // Edits that are many, and seldom right.
  fitted,     // A number is fitted.
  confined,   // Made by the search: an edit holds in only a part of the outputs.
  two_edits,  // Likewise.
};

// Of edits that nothing tells apart, the one that comes first here is named, and then the one that
// was offered first.
enum class Simplicity { node_dropped, ignored, usual, other };

// For each element of each output, what a subject gives there.
enum class Follows : uint8_t { either, edit, truth };
using Places = std::vector<std::vector<Follows>>;

// In the keys of the edits that the search makes of others.
inline constexpr std::string_view confined_mark = "partly ";
inline constexpr std::string_view pair_mark = " & ";

struct Edit {
  using Apply = std::function<void(Program&)>;

  // The same for one fault in all cases of an op. Several ways to make one fault share it.
  std::string key;
  const char* cause;  // A key of the registry.
  std::array<std::string, 4> arguments;
  // It reads data only through the program, so that it can be applied on other inputs.
  Apply apply;
  Stage stage = Stage::plain;
  Simplicity simplicity = Simplicity::other;

  std::string setting = {};  // The attribute or constant that it changes, if it changes one.
  // A runtime with this fault may take the output's shape from elsewhere.
  bool may_keep_shape = false;
  // It reorders an operand. Where that only reorders the output, it is no better than saying so.
  bool reorders = false;
  bool may_give_constant = false;

  // For Stage::fitted: the edit for a number, and the number that changes nothing.
  std::function<Edit(double)> with_number = {};
  double number = 0;
  std::shared_ptr<const Places> places = {};  // For Stage::confined.

  Cause to_cause() const { return {find_cause(cause), arguments}; }
  std::string sentence() const;
};
using Edits = std::vector<Edit>;

// One node of the program, as the makers of edits see it.
struct NodeFacts {
  size_t index;
  const onnx::Node& node;
  onnx::Signature signature;
  std::string name;   // "the Div", or "the second Div".
  std::string owner;  // "Div's ", or nothing if the node is alone.
  Tensors operands;   // As Program::value gives them.
  Tensors results;

  bool is(std::string_view op_types) const;  // With spaces between.
  bool has(size_t operand) const { return operand < operands.size() && operands[operand]; }
  int64_t integer(const std::string& attribute, int64_t absent) const;
  Ints integers(const std::string& attribute) const;  // Empty if it is absent.
  // The schema's name for an operand.
  std::string role(size_t operand) const;
  std::string result_text(size_t result) const;
  std::optional<size_t> operand_named(std::string_view roles) const;
};

struct Catalogue {
  const Program& program;
  std::vector<NodeFacts> nodes;  // Without the Constant nodes.
  Edits edits = {};

  explicit Catalogue(const Program& of);

  bool is_group() const { return nodes.size() > 1; }
  // The node that makes a tensor, unless that is a Constant.
  const NodeFacts* maker_of(const std::string& tensor) const;
  bool is_constant(const std::string& tensor) const;
  // As a sentence names it: "`B`", "Conv's `B`" or "Div's constant".
  std::string operand_text(const NodeFacts& n, size_t operand) const;

  // Likewise, or "the result of the Relu".
  std::string tensor_text(const std::string& tensor) const;

  // The key is made of the cause and its arguments, which must not hold values of this one case.
  Edit& offer(Stage stage, const char* cause, std::array<std::string, 4> arguments,
              Edit::Apply apply);
};

// Whether a word is among these, which have spaces between.
bool is_among(std::string_view word, std::string_view words);
bool has_part(std::string_view word, std::string_view part);
// Whether an operand of this name holds axes, sizes or the like, and no data.
bool acts_as_attribute(const NodeFacts& n, size_t operand);

// In the order of preference.
Edits edits_of(const Program& program);
// Of our lowering, and of the function by which ONNX defines a lone node's op. They cost a run to
// make.
Edits step_edits_of(const Program& program);

// One file each.
void offer_omissions(Catalogue& c);
void offer_settings(Catalogue& c);
void offer_siblings(Catalogue& c);
void offer_operands(Catalogue& c);
void offer_structures(Catalogue& c);
void offer_merges(Catalogue& c);
void offer_rewirings(Catalogue& c);
void offer_misplacements(Catalogue& c);
void offer_requantisations(Catalogue& c);
void offer_bodies(Catalogue& c);
void offer_narrowings(Catalogue& c);

}  // namespace samewise::conformance::nearby
