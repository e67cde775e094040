// The primitives that some backends lack: what their author should write next.
#pragma once

#include <map>
#include <samewise/cpp/executable.hpp>
#include <set>

namespace samewise::cli {

struct Gap {
  std::string op;
  size_t uses = 0;                   // As a node of its own, or as a piece.
  std::set<std::string> dtypes;      // Of the first operand, or else of the result.
  std::set<std::string> composites;  // Those of which it is a piece.
  std::string reason;                // For the first use.
};

class Gaps {
 public:
  Gaps(Context context, std::vector<Device> devices, sw_allow allow);

  // Notes each primitive that the graph needs and that none of the devices takes.
  void add(const Graph& graph);
  // The most used first.
  std::vector<Gap> ranked() const;

 private:
  void add_node(const Graph& single, const std::string& composite);
  std::vector<Graph> offered_nodes(const Graph& graph, bool expands_first) const;

  Context context_;
  CompileOptions options_;
  Context collector_context_;
  std::map<std::string, Gap> gaps_;
};

}  // namespace samewise::cli
