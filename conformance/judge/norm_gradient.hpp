// The bound of batch_norm_grad.
#pragma once

#include "conformance/judge/bands.hpp"

namespace samewise::conformance {

Judge::Results expect_norm_gradient(const Site& site);

}  // namespace samewise::conformance
