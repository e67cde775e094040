// The reference backend: the executable specification of every op.
#include <algorithm>
#include <map>
#include <samewise/sdk/backend.hpp>

#include "call.hpp"

namespace samewise::reference {
namespace {

struct ReferenceStream : sdk::Stream {
  Scratch scratch;
};

class NodeProgram : public sdk::Program {
 public:
  explicit NodeProgram(Kernel kernel) : kernel_(kernel) {}

  void run(const sw_run_args& args) const override {
    const auto is_empty = [](const sw_value* value) { return sdk::element_count(*value) == 0; };
    if (std::ranges::all_of(sdk::outputs(*args.subgraph), is_empty)) return;
    Scratch& scratch = sdk::stream_of<ReferenceStream>(args).scratch;
    scratch.give_all_back();
    kernel_.run(Call(args, scratch));
  }

 private:
  Kernel kernel_;
};

class ReferenceDevice : public sdk::Device {
 public:
  ReferenceDevice() {
    for (const auto family :
         {arithmetic_kernels, attention_kernels, contraction_kernels, conversion_kernels,
          function_kernels, indexing_kernels, logic_kernels, movement_kernels,
          normalisation_kernels, packed_matmul_kernels, random_kernels, recurrent_kernels,
          reduction_kernels, resize_kernels, window_kernels}) {
      for (const Kernel& kernel : family()) kernels_.emplace(kernel.op, kernel);
    }
  }

  sdk::Refusal refuse(const sdk::Node& node, sw_allow) const override {
    if (kernels_.contains(node.op())) return std::nullopt;
    return "it has only the ops of the op table";
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    return std::make_unique<NodeProgram>(kernels_.at(subgraph.nodes[0]->op));
  }

  std::unique_ptr<sdk::Stream> create_stream() override {
    return std::make_unique<ReferenceStream>();
  }

 private:
  std::map<sw_op, Kernel> kernels_;
};

}  // namespace
}  // namespace samewise::reference

// It defines each op set, so unlike other backends it follows the headers' SW_OPSET.
const sw_plugin* sw_plugin_entry(const sw_host* host) {
  return samewise::sdk::export_backend<samewise::reference::ReferenceDevice>(
      host, {.name = "reference", .version = SAMEWISE_VERSION, .opset = SW_OPSET, .priority = 1});
}
