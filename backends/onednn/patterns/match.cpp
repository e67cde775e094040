#include "patterns/match.hpp"

namespace samewise::onednn {

Wiring::Wiring(const sw_subgraph& subgraph)
    : nodes(sdk::nodes(subgraph)),
      makers(subgraph.value_count, nobody),
      readers(subgraph.value_count) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const sw_value* input : Node(nodes[i]).inputs()) readers[input->id].push_back(i);
    for (const sw_value* output : Node(nodes[i]).outputs()) makers[output->id] = i;
  }
  for (const sw_value* output : sdk::outputs(subgraph)) readers[output->id].push_back(nobody);
}

std::optional<Node> Match::take(size_t index, sw_op op) {
  if (index == Wiring::nobody || wiring_->nodes[index]->op != op) return std::nullopt;
  if (std::ranges::count(members_, index) == 0) members_.push_back(index);
  return wiring_->nodes[index];
}

std::optional<Node> Match::take_maker(const sw_value& value, sw_op op) {
  return constant(value) != nullptr ? std::nullopt : take(wiring_->makers[value.id], op);
}

std::optional<Node> Match::take_sole_reader(const sw_value& value, sw_op op) {
  const Readers& readers = wiring_->readers[value.id];
  return readers.size() == 1 ? take(readers[0], op) : std::nullopt;
}

const sw_value& Match::before_reshapes(const sw_value& value, size_t kept_axes) {
  constexpr int most = 4;
  const sw_value* source = &value;
  for (int i = 0; i < most && wiring_->makers[source->id] != Wiring::nobody; ++i) {
    const Node maker = wiring_->nodes[wiring_->makers[source->id]];
    if (maker.op() != SW_OP_RESHAPE || maker.input(0).rank < kept_axes ||
        !std::ranges::equal(sdk::shape(maker.input(0)).last(kept_axes),
                            sdk::shape(value).last(kept_axes)) ||
        !take_maker(*source, SW_OP_RESHAPE)) {
      break;
    }
    source = &maker.input(0);
  }
  return *source;
}

const View* Match::constant(const sw_value& value) const {
  const View& view = (*known_)[value.id];
  return view.buffer >= 0 ? &view : nullptr;
}

std::optional<float> Match::scalar(const sw_value& value) const {
  return plan_->scalar_of((*known_)[value.id]);
}

bool Match::makes(const sw_value& value) const {
  return std::ranges::count(members_, wiring_->makers[value.id]) != 0;
}

bool Match::is_closed() const {
  const size_t last = std::ranges::max(members_);
  return std::ranges::all_of(members_, [&](size_t member) {
    const auto is_member = [&](size_t reader) { return std::ranges::count(members_, reader) != 0; };
    return member == last ||
           std::ranges::all_of(wiring_->readers[Node(wiring_->nodes[member]).output().id],
                               is_member);
  });
}

std::vector<size_t> Match::members() const {
  std::vector<size_t> sorted = members_;
  std::ranges::sort(sorted);
  return sorted;
}

}  // namespace samewise::onednn
