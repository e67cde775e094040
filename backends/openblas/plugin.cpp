// A partial backend on OpenBLAS: matmul and conv in f32 and f64.
#include <cblas.h>

#include "programs.hpp"

namespace samewise::openblas {
namespace {

class EmptyResult final : public sdk::Program {
  void run(const sw_run_args&) const override {}
};

class Cpu final : public sdk::Device {
 public:
  Cpu() : description_(std::string("cpu, ") + openblas_get_corename() + " kernels") {}

  static uint64_t count() {
    if (openblas_get_parallel() == OPENBLAS_OPENMP) return 1;
    throw sdk::Error(SW_UNAVAILABLE,
                     std::string("it needs OpenBLAS's OpenMP build, but found \"") +
                         openblas_get_config() +
                         "\"; with the others, a call cannot be kept on the calling thread");
  }

  const char* description() const override { return description_.c_str(); }

  sdk::Refusal refuse(const sdk::Node& node, sw_allow) const override {
    if (node.op() != SW_OP_MATMUL && node.op() != SW_OP_CONV) return "it only has matmul and conv";
    const sw_dtype dtype = node.input(0).dtype;
    if (dtype != SW_F32 && dtype != SW_F64) return "it only has f32 and f64";
    return {};
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    const sdk::Node node = subgraph.nodes[0];
    if (sdk::element_count(node.output()) == 0) return std::make_unique<EmptyResult>();
    return (node.op() == SW_OP_CONV ? compile_conv : compile_matmul)(node, subgraph.max_threads);
  }

 private:
  std::string description_;
};

}  // namespace
}  // namespace samewise::openblas

const sw_plugin* sw_plugin_entry(const sw_host* host) {
  return samewise::sdk::export_backend<samewise::openblas::Cpu>(host,
                                                                {.name = "openblas",
                                                                 .version = SAMEWISE_VERSION,
                                                                 .opset = 1,
                                                                 .priority = 20,
                                                                 .capabilities = SW_CAN_STRIDES});
}
