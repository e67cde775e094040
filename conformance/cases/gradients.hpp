// Cases whose graphs are gradients, as core writes them.
#pragma once

#include "conformance/cases/recipe.hpp"

namespace samewise::conformance {

// "gradient/type/op/...": the gradients of the small quick cases among `forward`, then those of
// kinks and of whole layers.
Recipes gradient_recipes(const Recipes& forward);

}  // namespace samewise::conformance
