// Converting literals between double and any element type. See sw_dtype_encode.
#pragma once

#include <samewise/types.h>

namespace samewise::core {

void encode(sw_dtype dtype, double number, void* out_element);
double decode(sw_dtype dtype, const void* element);

}  // namespace samewise::core
