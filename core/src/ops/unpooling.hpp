// The decompositions of the gradients of pooling.
#pragma once

#include "ops/expansion.hpp"

namespace samewise::core {

Terms expand_max_pool_grad(Expansion& e);
Terms expand_avg_pool_grad(Expansion& e);

}  // namespace samewise::core
