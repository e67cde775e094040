// One library is every mutant and every twin. Each copy finds out which it is from its file name.
#include <dlfcn.h>

#include <samewise/sdk/backend.hpp>

#include "mutant.hpp"

namespace samewise::mutants {
namespace {

struct Role {
  std::string name;
  Mutant mutant;
  Style style;
  std::string_view fault;
};

// NAME, of libsamewise_NAME.so.
std::string own_name() {
  constexpr std::string_view prefix = "libsamewise_";
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&own_name), &info) == 0) return "mutants";
  std::string_view file = info.dli_fname;
  file.remove_prefix(file.rfind('/') + 1);
  if (file.starts_with(prefix)) file.remove_prefix(prefix.size());
  return std::string(file.substr(0, file.find('.')));
}

Role find_role() {
  Role role{own_name()};
  for (const auto family : {contract_mutants, contraction_mutants, formula_mutants, fusion_mutants,
                            index_mutants, integer_mutants, nan_mutants, reduction_mutants,
                            rounding_mutants, stride_mutants, window_mutants, gradient_mutants}) {
    const Mutants mutants = family();
    for (size_t i = 0; i < mutants.size(); ++i) {
      const std::string_view name = mutants[i].name;
      if (role.name != name && role.name != std::string(name) + "_twin") continue;
      role.mutant = mutants[i];
      role.style = {1 << (i % 5), i % 2 == 1, i % 3 == 0};
      if (role.name == name) role.fault = name;
    }
  }
  return role;
}

const Role& role() {
  static const Role found = find_role();
  return found;
}

class MutantProgram : public sdk::Program {
 public:
  explicit MutantProgram(const sdk::Node& node)
      : workspace_size_(role().mutant.prepare != nullptr ? role().mutant.prepare(node) : 0) {}

  uint64_t workspace_size() const override { return workspace_size_; }

  void run(const sw_run_args& args) const override {
    const Role& r = role();
    if ((r.mutant.capabilities & SW_CAN_SUBGRAPHS) != 0) return run_fused(args, r.style, r.fault);
    r.mutant.kernel(
        {args.subgraph->nodes[0], args.inputs, args.outputs, args.workspace, r.style, r.fault});
  }

 private:
  uint64_t workspace_size_;
};

class MutantDevice : public sdk::Device {
 public:
  MutantDevice() {
    if (role().mutant.ops.empty()) {
      throw sdk::Error(SW_UNAVAILABLE, "its file is named after no mutant and no twin");
    }
  }

  sdk::Refusal refuse(const sdk::Node& node, sw_allow) const override {
    const Mutant& mutant = role().mutant;
    if (std::ranges::count(mutant.ops, node.op()) == 0) return "it does not have this op";
    if ((mutant.from != 0 && node.input(0).dtype != mutant.from) ||
        (mutant.to != 0 && node.output().dtype != mutant.to)) {
      return "it does not have these types";
    }
    if (mutant.takes != nullptr && !mutant.takes(node)) return "it does not have this form";
    return std::nullopt;
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    return std::make_unique<MutantProgram>(subgraph.nodes[0]);
  }
};

}  // namespace
}  // namespace samewise::mutants

const sw_plugin* sw_plugin_entry(const sw_host* host) {
  const auto& role = samewise::mutants::role();
  return samewise::sdk::export_backend<samewise::mutants::MutantDevice>(
      host, {.name = role.name.c_str(),
             .version = "1.0",
             .opset = 1,
             .priority = 0,
             .capabilities = role.mutant.capabilities});
}
