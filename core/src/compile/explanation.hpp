#pragma once

#include <memory_resource>

#include "compile/schedule.hpp"

// Where each node went and why, in the ABI's form. It needs neither the graph nor the devices.
struct sw_placement : samewise::core::RefCounted {
  sw_placement(const sw_graph& source, const samewise::core::PlacedGraph& placed,
               const samewise::core::Schedule& schedule);

  std::span<const sw_place* const> entries() const { return list_; }

 private:
  // For a body, `outer` is the entry of its control node. A body that never runs has no schedule.
  void add_nodes(const sw_graph& source, const samewise::core::PlacedGraph& placed,
                 const samewise::core::Schedule* schedule, const sw_place* outer);
  void add_refusals(const std::vector<samewise::core::Refusal>& refusals, sw_place& entry);
  void add_copies(const samewise::core::Schedule& schedule, uint64_t depth);
  const char* keep(std::string_view text) { return samewise::core::copy_text(memory_, text); }

  std::pmr::monotonic_buffer_resource memory_;
  std::deque<sw_refusal> refusals_;
  std::deque<std::vector<const sw_refusal*>> refusal_lists_;
  std::pmr::deque<sw_place> entries_{&memory_};
  std::vector<const sw_place*> list_;
};

namespace samewise::core {

using Placement = sw_placement;

// Throws the error that lists the nodes which no backend takes, if there are any.
void need_all_placed(const Graph& source, const PlacedGraph& placed);

}  // namespace samewise::core
