// Branches, sizes and values that a converted model has kept from the run that was traced.
#pragma once

#include "conformance/conversion/framework/exports.hpp"

namespace samewise::conformance::conversion {

// Reads with which, once they are frozen, the program itself gives `actual`: the converted model's
// outputs for the sample. None of them can be left out.
std::vector<HostRead> frozen_reads(const Exports& exports, size_t sample, const Tensors& actual,
                                   const Tolerance& tolerance);

// For a sample that the converted model cannot run: the first read of a size that is another in a
// sample that it can, and with whose value from there the program goes wrong.
std::optional<HostRead> frozen_size_read(const Exports& exports, size_t sample,
                                         const Tolerance& tolerance);

}  // namespace samewise::conformance::conversion
