// From a subgraph to a plan.
#pragma once

#include <samewise/sdk/backend.hpp>

#include "plan/plan.hpp"

namespace samewise::onednn {

sdk::Refusal refusal_of(const sdk::Node& node);

// Adds the steps of a subgraph whose nodes were all accepted.
void lower(const sw_subgraph& subgraph, Plan& plan);

}  // namespace samewise::onednn
