// A plan with its weights on a card.
#pragma once

#include "device/stream.hpp"

namespace samewise::cuda {

class Program final : public sdk::Program {
 public:
  Program(Card& card, const sw_subgraph& subgraph);
  ~Program() override;

  uint64_t workspace_size() const override { return plan_.workspace_size; }
  bool reuses(size_t output) const override { return plan_.reuses[output]; }
  void run(const sw_run_args& args) const override;

 private:
  Card& card_;
  uint64_t serial_;  // Unlike its address, no later program has it.
  Plan plan_;
  std::vector<DeviceMemory> weights_;  // By buffer.
};

}  // namespace samewise::cuda
