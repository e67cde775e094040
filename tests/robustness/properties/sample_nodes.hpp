// Small nodes of any op, from the suite's cases. Tests that use these need no entry for a new op.
#pragma once

#include "conformance/cases/case.hpp"

namespace samewise::conformance {

// Each is one node on inputs, none of them empty. They differ in attributes or shapes.
const std::vector<Case>& sample_nodes(sw_op op);

// The ops of the table that can be nodes, which `constant` cannot.
std::vector<const sw_op_info*> node_ops();

}  // namespace samewise::conformance
