#include "conformance/ops/record.hpp"

#include <fmt/format.h>

namespace samewise::conformance {

void check_records(const std::vector<OpFamily>& families) {
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    const auto is_its_record = [&](const OpRecord& record) {
      return record.op == info->op && record.add_cases && record.bound && record.is_at_pole;
    };
    int64_t count = 0;
    for (const OpFamily& family : families) {
      count += std::ranges::count_if(family.records, is_its_record);
    }
    if (count == 1) continue;
    throw Error(SW_INTERNAL_ERROR,
                fmt::format("the op {} has {} complete records in the conformance suite, and needs "
                            "one: list it in conformance/ops/FAMILY.cpp, beside the other {} ops",
                            info->name, count, info->group));
  }
}

const std::vector<OpFamily>& op_families() {
  static const std::vector<OpFamily> families = [] {
    std::vector<OpFamily> all = {arithmetic_family(), function_family(),      conversion_family(),
                                 movement_family(),   reduction_family(),     contraction_family(),
                                 window_family(),     normalisation_family(), random_family(),
                                 recurrent_family(),  control_family(),       decoder_family()};
    check_records(all);
    return all;
  }();
  return families;
}

const OpRecord& record_of(sw_op op) {
  for (const OpFamily& family : op_families()) {
    const auto found = std::ranges::find(family.records, op, &OpRecord::op);
    if (found != family.records.end()) return *found;
  }
  throw Error(SW_INVALID_ARGUMENT, fmt::format("the op table has no op with the id {}", op));
}

}  // namespace samewise::conformance
