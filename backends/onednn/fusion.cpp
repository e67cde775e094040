#include "fusion.hpp"

#include <cfloat>
#include <cmath>
#include <samewise/sdk/layout.hpp>

#include "patterns/match.hpp"
#include "training/training.hpp"

namespace samewise::onednn {
namespace {

using Numbers = std::vector<double>;

bool are_finite(const Numbers& numbers) {
  return std::ranges::all_of(numbers, [](double number) { return std::abs(number) <= FLT_MAX; });
}

// Grows a group from a convolution or matmul. Nodes must come in the epilogue's order.
class EpilogueBuilder {
 public:
  EpilogueBuilder(Plan& plan, const Views& known, Group& group)
      : plan_(plan), known_(known), group_(group), sum_(group.nodes[0]) {}

  // Takes the one reader of the group's result, if it fits.
  bool absorb(const Node& node) {
    if (group_.epilogue.clamp || !(absorb_affine(node) || absorb_other(node))) return false;
    group_.nodes.push_back(node);
    return true;
  }

 private:
  const sw_value& result() const { return group_.nodes.back().output(); }
  bool is_conv() const { return sum_.op() == SW_OP_CONV; }
  int64_t channel_axis() const {
    return is_conv() ? sdk::Layout(sum_.text("data_layout")).channel : int64_t{result().rank} - 1;
  }
  int64_t channels() const { return result().shape[channel_axis()]; }
  const sw_value& other_operand(const Node& node) const {
    return node.input(node.input(0).id == result().id ? 1 : 0);
  }

  bool is_constant(const sw_value& value) const {
    return known_[value.id].buffer >= 0 && plan_.source_of(known_[value.id]) != nullptr;
  }

  // The `count` elements of a constant along an axis; none if it varies along another.
  Numbers numbers_of(const sw_value& value, int64_t axis, int64_t count) const {
    if (!is_constant(value)) return {};
    const View& view = known_[value.id];
    const int64_t stride = count > 1 ? view.strides[axis] : 0;
    if (view.distinct_count() != (stride == 0 ? 1 : count)) return {};
    std::vector<float> elements(count);
    if (sdk::element_count(*plan_.source_of(view)) <= count) plan_.hold(view);
    plan_.read_constant({view.buffer, view.dtype, {count}, {stride}, view.offset}, {0},
                        elements.data());
    return {elements.begin(), elements.end()};
  }

  bool absorb_affine(const Node& node) {
    if (group_.addend != nullptr) return false;
    const sw_op op = node.op();
    if (op == SW_OP_BATCH_NORM) return absorb_batch_norm(node);
    const bool commutes = op == SW_OP_ADD || op == SW_OP_MUL;
    if (!commutes && !((op == SW_OP_SUB || op == SW_OP_DIV) && node.input(0).id == result().id)) {
      return false;
    }
    Numbers numbers = numbers_of(other_operand(node), channel_axis(), channels());
    if (numbers.empty()) return false;
    if (op == SW_OP_SUB || op == SW_OP_DIV) {
      for (double& number : numbers) number = op == SW_OP_SUB ? -number : 1 / number;
    }
    return op == SW_OP_ADD || op == SW_OP_SUB ? compose({}, std::move(numbers))
                                              : compose(numbers, {});
  }

  bool absorb_batch_norm(const Node& node) {
    if (node.flag("training") || sdk::Layout(node.text("layout")).channel != channel_axis()) {
      return false;
    }
    std::array<Numbers, 4> parameters;
    for (size_t i = 0; i < 4; ++i) {
      parameters[i] = numbers_of(node.input(i + 1), 0, channels());
      if (parameters[i].empty()) return false;
    }
    auto& [scale, bias, mean, variance] = parameters;
    const double epsilon = node.real("epsilon");
    for (size_t c = 0; c < scale.size(); ++c) {
      scale[c] /= std::sqrt(variance[c] + epsilon);
      bias[c] -= mean[c] * scale[c];
    }
    return compose(scale, bias);
  }

  // Follows the epilogue with y * a + b; either may be empty. What is not finite stays a node of
  // its own: inf * w is NaN where w is 0, though inf * (a sum of such terms) is not.
  bool compose(const Numbers& a, Numbers b) {
    if (!a.empty() && !is_constant(sum_.input(1))) return false;
    Numbers scale = group_.epilogue.scale;
    Numbers shift = group_.epilogue.shift;
    if (!a.empty()) scale.resize(a.size(), 1);
    for (size_t c = 0; c < a.size(); ++c) {
      scale[c] *= a[c];
      if (!shift.empty()) shift[c] *= a[c];
    }
    if (shift.empty()) {
      shift = std::move(b);
    } else {
      for (size_t c = 0; c < b.size(); ++c) shift[c] += b[c];
    }
    if (!are_finite(scale) || !are_finite(shift)) return false;
    group_.epilogue.scale = std::move(scale);
    group_.epilogue.shift = std::move(shift);
    return true;
  }

  bool absorb_other(const Node& node) {
    switch (node.op()) {
      case SW_OP_RESHAPE:
        return !is_conv() && node.output().rank > 0 &&
               sdk::shape(node.output()).back() == channels();
      case SW_OP_ADD:
        if (group_.addend != nullptr) return false;
        group_.addend = &other_operand(node);
        return true;
      case SW_OP_RELU: group_.epilogue.clamp = {0, INFINITY}; return true;
      case SW_OP_CLIP: {
        const Numbers low = numbers_of(node.input(1), 0, 1);
        const Numbers high = numbers_of(node.input(2), 0, 1);
        if (low.empty() || high.empty() || !(low[0] <= high[0])) return false;
        group_.epilogue.clamp = {static_cast<float>(low[0]), static_cast<float>(high[0])};
        return true;
      }
      default: return false;
    }
  }

  Plan& plan_;
  const Views& known_;
  Group& group_;
  Node sum_;
};

// A 16-bit result is rounded before the next node sees it, so only f32 has an epilogue.
bool takes_epilogue(const Node& node) {
  return (node.op() == SW_OP_CONV || node.op() == SW_OP_MATMUL) && node.output().dtype == SW_F32 &&
         sdk::element_count(node.input(0)) != 0 && sdk::element_count(node.output()) != 0;
}

class Fuser {
 public:
  Fuser(const sw_subgraph& subgraph, Plan& plan, const Views& known)
      : plan_(plan),
        known_(known),
        wiring_(subgraph),
        last_(nodes_.size(), nobody),
        groups_(nodes_.size()) {}

  std::vector<Group> run(const sw_subgraph& subgraph) {
    for (const auto& [place, members] : training_groups(subgraph, wiring_.readers, plan_, known_)) {
      for (const size_t member : members) {
        last_[member] = place;
        groups_[place].nodes.emplace_back(nodes_[member]);
      }
    }
    for (size_t i = 0; i < nodes_.size(); ++i) claim_pattern(i);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (last_[i] == nobody && takes_epilogue(nodes_[i])) grow_epilogue(i);
    }
    std::vector<size_t> operands(nodes_.size(), 0);  // Of each chain; 0 for other groups.
    for (size_t i = nodes_.size(); i-- > 0;) {
      const Node node = nodes_[i];
      if (last_[i] != nobody || known_[node.output().id].buffer >= 0) continue;
      last_[i] = is_elementwise(node) ? join_chain(i, operands) : i;
      std::vector<Node>& members = groups_[last_[i]].nodes;
      members.insert(members.begin(), node);
    }
    std::erase_if(groups_, [](const Group& group) { return group.nodes.empty(); });
    return std::move(groups_);
  }

 private:
  static constexpr size_t nobody = Wiring::nobody;
  // A longer chain gains nothing, and its registers would leave the first-level cache.
  static constexpr size_t longest_chain = 32;

  void claim_pattern(size_t anchor) {
    const Node node = nodes_[anchor];
    const bool may_end_one =
        node.op() == SW_OP_MATMUL || node.op() == SW_OP_MUL || node.op() == SW_OP_DIV;
    if (!may_end_one || node.output().dtype != SW_F32 || sdk::element_count(node.output()) == 0)
      return;
    Match match(wiring_, plan_, known_, anchor);
    Group group{.lower = (node.op() == SW_OP_MATMUL ? match_attention : match_norm)(match, node)};
    if (!group.lower) return;
    const std::vector<size_t> members = match.members();
    if (std::ranges::any_of(members, [&](size_t i) { return last_[i] != nobody; })) return;
    for (const size_t member : members) {
      last_[member] = members.back();
      group.nodes.emplace_back(nodes_[member]);
    }
    groups_[members.back()] = std::move(group);
  }

  void grow_epilogue(size_t first) {
    Group group{.nodes = {nodes_[first]}};
    EpilogueBuilder builder(plan_, known_, group);
    std::vector<size_t> members = {first};
    while (true) {
      const Readers& readers = wiring_.readers[group.nodes.back().output().id];
      if (readers.size() != 1 || readers[0] == nobody || last_[readers[0]] != nobody) break;
      if (!builder.absorb(nodes_[readers[0]])) break;
      members.push_back(readers[0]);
    }
    for (const size_t member : members) last_[member] = members.back();
    groups_[members.back()] = std::move(group);
  }

  // A node joins the chain that holds all its readers, if there is room; else it ends its own.
  size_t join_chain(size_t index, std::vector<size_t>& operands) const {
    const Node node = nodes_[index];
    const Readers& readers = wiring_.readers[node.output().id];
    const auto chain_of = [&](size_t reader) {
      if (reader == nobody || operands[last_[reader]] == 0) return nobody;
      // The vectors of a batch norm do not have the chain's shape.
      const bool same_shape =
          std::ranges::equal(sdk::shape(node.output()), sdk::shape(Node(nodes_[reader]).output()));
      return same_shape ? last_[reader] : nobody;
    };
    const size_t chain = readers.empty() ? nobody : chain_of(readers[0]);
    const size_t arity = node.inputs().size();
    if (chain != nobody &&
        std::ranges::all_of(readers, [&](size_t reader) { return chain_of(reader) == chain; }) &&
        operands[chain] + arity - 1 <= Chain::max_operands &&
        groups_[chain].nodes.size() < longest_chain) {
      operands[chain] += arity - 1;
      return chain;
    }
    operands[index] = arity;
    return index;
  }

  Plan& plan_;
  const Views& known_;
  Wiring wiring_;
  std::span<const sw_node* const> nodes_ = wiring_.nodes;
  std::vector<size_t> last_;   // By node: the last node of its group.
  std::vector<Group> groups_;  // By last node.
};

}  // namespace

std::vector<Group> fuse(const sw_subgraph& subgraph, Plan& plan, const Views& known) {
  return Fuser(subgraph, plan, known).run(subgraph);
}

}  // namespace samewise::onednn
