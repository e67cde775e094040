// The op table in words.
#pragma once

#include <samewise/samewise.h>

#include <span>
#include <string>
#include <vector>

namespace samewise::cli {

// By group, in the order of each group's first op.
std::vector<const sw_op_info*> ops_by_group();

// "exact", "ulp" or "sum".
std::string accuracy_name(const sw_op_info& op);
// "i8 u8 f32".
std::string dtypes_text(std::span<const sw_dtype> dtypes);

// For the terminal.
std::string describe_op(const sw_op_info& op);
// The content of docs/ops.md.
std::string op_reference_markdown();

}  // namespace samewise::cli
