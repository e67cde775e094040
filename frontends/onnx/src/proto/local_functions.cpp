#include "proto/local_functions.hpp"

#include "errors.hpp"
#include "proto/wire.hpp"

namespace samewise::onnx {
namespace {

constexpr size_t deepest_call = 100;
constexpr double most_expanded_bytes = 0x1p32;

template <class Proto>
std::array<std::string_view, 3> function_key(const std::string& name, const Proto& proto) {
  return {is_standard(proto.domain()) ? std::string_view() : proto.domain(), name,
          proto.overload()};
}

// A bound on what some nodes expand to. In doubles, which cannot wrap.
struct ExpandedSize {
  double nodes = 0;
  double bytes = 0;
  double names = 0;  // A call makes each of them longer.
  // How often each attribute of the function around them is copied into them.
  std::map<std::string_view, double> uses = {};

  void add_size(const ExpandedSize& other, double times) {
    nodes += other.nodes * times;
    bytes += other.bytes * times;
    names += other.names * times;
  }

  void add(const ExpandedSize& other, double times) {
    add_size(other, times);
    for (const auto& [name, count] : other.uses) uses[name] += count * times;
  }
};

class SizeEstimator {
 public:
  explicit SizeEstimator(const LocalFunctions& functions) : functions_(functions) {}

  ExpandedSize estimate(const ProtoNodes& nodes, size_t depth) {
    check_call_depth(depth);
    ExpandedSize total;
    for (const pb::NodeProto& node : nodes) {
      const pb::FunctionProto* function = functions_.called_by(node);
      function != nullptr ? add_call(total, node, *function, depth) : add_node(total, node, depth);
    }
    return total;
  }

 private:
  ExpandedSize estimate(const pb::AttributeProto& attribute, size_t depth) {
    if (!attribute.ref_attr_name().empty()) return {.uses = {{attribute.ref_attr_name(), 1}}};
    ExpandedSize size =
        attribute.has_g() ? estimate(attribute.g().node(), depth + 1) : ExpandedSize();
    size.bytes += static_cast<double>(attribute.ByteSizeLong());
    size.names += attribute.g().input_size() + attribute.g().output_size() +
                  attribute.g().initializer_size() + attribute.g().sparse_initializer_size();
    return size;
  }

  void add_node(ExpandedSize& total, const pb::NodeProto& node, size_t depth) {
    total.nodes += 1;
    total.bytes += static_cast<double>(node.ByteSizeLong());
    total.names += 1 + node.input_size() + node.output_size();
    for (const pb::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g() || !attribute.ref_attr_name().empty()) {
        total.add(estimate(attribute, depth), 1);
      }
    }
  }

  // The call itself counts as a node, since to expand it takes time even if it leaves none.
  void add_call(ExpandedSize& total, const pb::NodeProto& call, const pb::FunctionProto& function,
                size_t depth) {
    const ExpandedSize& body = estimate(function, call, depth + 1);
    total.nodes += 1;
    total.add_size(body, 1);
    size_t longest = call.name().size() + call.op_type().size();
    for (const auto* names : {&call.input(), &call.output()}) {
      for (const std::string& name : *names) longest = std::max(longest, name.size());
    }
    total.bytes +=
        static_cast<double>(call.ByteSizeLong()) + static_cast<double>(longest) * body.names;
    for (const pb::AttributeProto& attribute : call.attribute()) {
      const auto used = body.uses.find(attribute.name());
      total.add(estimate(attribute, depth), used != body.uses.end() ? used->second : 1);
    }
  }

  // As if each default were used, and the call's value too.
  const ExpandedSize& estimate(const pb::FunctionProto& function, const pb::NodeProto& call,
                               size_t depth) {
    const auto [known, is_new] = sizes_.try_emplace(&function);
    if (!is_new) {
      if (known->second) return *known->second;
      invalid("the function \"{}\" calls itself, at node \"{}\"", function.name(), call.name());
    }
    ExpandedSize size = estimate(function.node(), depth);
    size.bytes += static_cast<double>(function.ByteSizeLong());
    for (const pb::AttributeProto& attribute : function.attribute_proto()) {
      const auto used = size.uses.find(attribute.name());
      if (used != size.uses.end()) size.add_size(estimate(attribute, depth), used->second);
    }
    return known->second.emplace(std::move(size));
  }

  const LocalFunctions& functions_;
  // Empty while it is being estimated.
  std::map<const pb::FunctionProto*, std::optional<ExpandedSize>> sizes_;
};

}  // namespace

LocalFunctions::LocalFunctions(const pb::ModelProto& model) {
  for (const pb::FunctionProto& function : model.functions()) {
    if (!functions_.emplace(function_key(function.name(), function), &function).second) {
      invalid("the function \"{}\" is defined twice", function.name());
    }
  }
}

const pb::FunctionProto* LocalFunctions::called_by(const pb::NodeProto& node) const {
  const auto found = functions_.find(function_key(node.op_type(), node));
  return found != functions_.end() ? found->second : nullptr;
}

void LocalFunctions::check_expansion(const pb::GraphProto& graph) const {
  const ExpandedSize size = SizeEstimator(*this).estimate(graph.node(), 0);
  if (!(size.nodes <= most_model_nodes)) {
    unsupported("its functions expand to {:.0f} nodes and calls; the limit is {}", size.nodes,
                most_model_nodes);
  }
  if (!(size.bytes <= most_expanded_bytes)) {
    unsupported("its functions expand to about {:.0f} bytes; the limit is {:.0f}", size.bytes,
                most_expanded_bytes);
  }
}

void check_call_depth(size_t depth) {
  if (depth > deepest_call) {
    unsupported("its functions nest at least {} deep; the limit is {}", depth, deepest_call);
  }
}

}  // namespace samewise::onnx
