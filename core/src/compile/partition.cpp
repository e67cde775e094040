// Groups the placed nodes into parts.
#include <algorithm>
#include <map>
#include <queue>
#include <unordered_set>

#include "compile/part.hpp"

namespace samewise::core {
namespace {

using Indices = SmallVector<size_t, 3>;

// A topological sort that stays on one device for as long as that has a node that is ready. So
// each part is as large as it can be, given the ones before it, and no two depend on each other.
class Partitioner {
 public:
  explicit Partitioner(const PlacedGraph& placed)
      : placed_(placed),
        nodes_(placed.graph.nodes()),
        readers_(nodes_.size()),
        waiting_(nodes_.size()) {
    const std::vector<bool> live = placed.graph.live_nodes();
    Indices first;
    for (const Node& node : nodes_) {
      if (!live[node.index]) continue;
      for (const Value* operand : node.operands) {
        if (operand->producer == nullptr) continue;
        readers_[operand->producer->index].push_back(node.index);
        ++waiting_[node.index];
      }
      if (waiting_[node.index] == 0) first.push_back(node.index);
    }
    make_ready(std::move(first));
  }

  std::vector<NodeGroup> groups() {
    std::vector<NodeGroup> result;
    while (Queue* queue = next_queue()) {
      NodeGroup group{placed_.assignments[queue->top()].device};
      do {
        const size_t index = queue->top();
        queue->pop();
        group.nodes.push_back(&nodes_[index]);
        make_ready(unblocked_by(index));
      } while (!queue->empty() && group.device != nullptr && group.device->can(SW_CAN_SUBGRAPHS));
      add_shared_views(group.nodes);
      result.push_back(std::move(group));
    }
    return result;
  }

 private:
  using Queue = std::priority_queue<size_t, std::vector<size_t>, std::greater<>>;

  Indices unblocked_by(size_t index) {
    Indices unblocked;
    for (const size_t reader : readers_[index]) {
      if (--waiting_[reader] == 0) unblocked.push_back(reader);
    }
    return unblocked;
  }

  void make_ready(Indices indices) {
    while (!indices.empty()) {
      const size_t index = indices.back();
      indices.pop_back();
      const Assignment& assignment = placed_.assignments[index];
      if (assignment.follows_readers) {
        for (const size_t reader : unblocked_by(index)) indices.push_back(reader);
      } else {
        ready_[assignment.device].push(index);
      }
    }
  }

  // Core's views cost nothing and unblock parts, so they go first; then the earliest node.
  Queue* next_queue() {
    Queue* best = nullptr;
    for (auto& [device, queue] : ready_) {
      if (queue.empty()) continue;
      if (device == nullptr) return &queue;
      if (best == nullptr || queue.top() < best->top()) best = &queue;
    }
    return best;
  }

  void add_shared_views(std::vector<const Node*>& members) const {
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_set<const Node*> added(&memory);
    for (size_t i = 0; i < members.size(); ++i) {
      for (const Value* operand : members[i]->operands) {
        const Node* view = operand->producer;
        if (view != nullptr && placed_.assignments[view->index].follows_readers &&
            added.insert(view).second) {
          members.push_back(view);
        }
      }
    }
    std::ranges::sort(members, {}, &Node::index);
  }

  const PlacedGraph& placed_;
  const std::pmr::deque<Node>& nodes_;
  std::vector<Indices> readers_;
  std::vector<size_t> waiting_;
  std::map<Device*, Queue> ready_;
};

}  // namespace

std::vector<NodeGroup> partition(const PlacedGraph& placed) { return Partitioner(placed).groups(); }

}  // namespace samewise::core
