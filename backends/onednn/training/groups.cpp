// Finding the nodes that the kernels of batch norm absorb.
#include <bit>

#include "training/training.hpp"

namespace samewise::onednn {
namespace {

using Members = std::vector<size_t>;

class GroupFinder {
 public:
  GroupFinder(const sw_subgraph& subgraph, const std::vector<Readers>& readers, const Plan& plan,
              const Views& known)
      : nodes_(sdk::nodes(subgraph)),
        readers_(readers),
        plan_(plan),
        known_(known),
        makers_(subgraph.value_count, none),
        taken_(nodes_.size(), false) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const sw_value* result : Node(nodes_[i]).outputs()) makers_[result->id] = i;
    }
  }

  // Later nodes choose first: of two batch norms that are added, the second takes the sum.
  std::vector<TrainingGroup> run() {
    std::vector<TrainingGroup> groups;
    for (size_t i = nodes_.size(); i-- > 0;) {
      const Node node = nodes_[i];
      if (!is_training_op(node)) continue;
      Members members = {i};
      // A 16-bit result is rounded before the next node sees it.
      if (node.input(0).dtype == SW_F32) {
        if (node.op() == SW_OP_BATCH_NORM) add_ending(members);
        if (node.op() == SW_OP_BATCH_NORM_GRAD) add_opening(members);
      }
      for (const size_t member : members) taken_[member] = true;
      groups.push_back({i, std::move(members)});
    }
    return groups;
  }

 private:
  static constexpr size_t none = ~size_t{0};

  bool is_free(size_t index, sw_op op) const {
    return index < nodes_.size() && !taken_[index] && nodes_[index]->op == op;
  }
  size_t only_reader(const sw_value& value) const {
    return readers_[value.id].size() == 1 ? readers_[value.id][0] : none;
  }
  size_t first_reader(const sw_value& value) const {
    return readers_[value.id].empty() ? none : readers_[value.id][0];
  }

  // Whether it repeats +0.
  bool is_zero(const sw_value& value) const {
    const View& view = known_[value.id];
    if (view.buffer < 0 || plan_.source_of(view) == nullptr || view.distinct_count() != 1) {
      return false;
    }
    float number = 1;
    plan_.read_constant({view.buffer, view.dtype, {1}, {0}, view.offset}, {0}, &number);
    return std::bit_cast<uint32_t>(number) == 0;
  }

  void add_ending(Members& members) const {
    const Node norm = nodes_[members[0]];
    const sw_value* result = &norm.output();
    if (const size_t add = only_reader(*result); is_free(add, SW_OP_ADD)) {
      const Node node = nodes_[add];
      const size_t other = makers_[node.input(node.input(0).id == result->id ? 1 : 0).id];
      if (other != none && (other >= members[0] || taken_[other])) return;
      members.push_back(add);
      result = &node.output();
    }
    if (const size_t relu = only_reader(*result); is_free(relu, SW_OP_RELU))
      members.push_back(relu);
  }

  void add_opening(Members& members) const {
    const Node gradient = nodes_[members[0]];
    const sw_value& dy = gradient.input(4);
    const size_t select = makers_[dy.id];
    if (!is_free(select, SW_OP_SELECT) || first_reader(dy) != members[0] ||
        gradient.input(0).id == dy.id) {
      return;
    }
    const Node choice = nodes_[select];
    const size_t compare = makers_[choice.input(0).id];
    if (!is_free(compare, SW_OP_COMPARE) || only_reader(choice.input(0)) != select) return;
    const Node test = nodes_[compare];
    if (test.integer("comparison") != SW_COMPARE_LE || test.input(0).dtype != SW_F32 ||
        !is_zero(test.input(1)) || !is_zero(choice.input(1))) {
      return;
    }
    members.insert(members.begin(), {compare, select});
    const size_t add = makers_[choice.input(2).id];
    if (is_free(add, SW_OP_ADD) && only_reader(choice.input(2)) == select) {
      members.insert(members.begin(), add);
    }
  }

  std::span<const sw_node* const> nodes_;
  const std::vector<Readers>& readers_;
  const Plan& plan_;
  const Views& known_;
  Members makers_;  // By value.
  std::vector<bool> taken_;
};

}  // namespace

bool is_training_op(const Node& node) {
  const sw_op op = node.op();
  if (op == SW_OP_MAX_POOL_GRAD || op == SW_OP_AVG_POOL_GRAD) return true;
  return ((op == SW_OP_BATCH_NORM && node.flag("training")) || op == SW_OP_BATCH_NORM_GRAD) &&
         sdk::element_count(node.input(0)) != 0;
}

std::vector<TrainingGroup> training_groups(const sw_subgraph& subgraph,
                                           const std::vector<Readers>& readers, const Plan& plan,
                                           const Views& known) {
  return GroupFinder(subgraph, readers, plan, known).run();
}

void lower_training(Plan& plan, std::span<const Node> nodes, Views& views) {
  const auto member = [&](sw_op op) {
    const auto found = std::ranges::find(nodes, op, &Node::op);
    return found != nodes.end() ? &*found : nullptr;
  };
  const auto view = [&](const sw_value& value) -> View& { return views[value.id]; };
  const Node& node = *std::ranges::find_if(nodes, is_training_op);
  const Node* add = member(SW_OP_ADD);
  Views in;
  for (const sw_value* input : node.inputs()) in.push_back(view(*input));
  Views results;
  if (node.op() == SW_OP_BATCH_NORM) {
    NormEnding ending{.rectifies = member(SW_OP_RELU) != nullptr};
    if (add != nullptr)
      ending.addend = view(add->input(add->input(0).id == node.output().id ? 1 : 0));
    results = lower_batch_norm(plan, node, in, ending);
    view(nodes.back().output()) = results[0];
  } else if (node.op() == SW_OP_BATCH_NORM_GRAD) {
    NormOpening opening;
    if (const Node* select = member(SW_OP_SELECT)) {
      opening.gate = view(member(SW_OP_COMPARE)->input(0));
      in[4] = view(add != nullptr ? add->input(0) : select->input(2));
      if (add != nullptr) opening.addend = view(add->input(1));
    }
    results = lower_batch_norm_grad(plan, node, in, opening);
    if (opening.gate) view(node.input(4)) = results.back();
  } else {
    results = {lower_pool_grad(plan, node, in)};
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) view(node.output(i)) = results[i];
}

}  // namespace samewise::onednn
