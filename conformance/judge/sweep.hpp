// A shortcut for sweeps over billions of values.
#pragma once

#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// The verdict of a unary f32 function that passes; nothing if it may not, or is another case.
// Results that lie close to the reference's are in bounds at sight, so only the others get bands.
std::optional<Verdict> screen(const Judge& judge, const Case& c, const Tensors& outputs);

}  // namespace samewise::conformance
