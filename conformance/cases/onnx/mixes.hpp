// Variants in which many choices are off their base at once.
#pragma once

#include <functional>
#include <random>

#include "conformance/cases/onnx/entry.hpp"

namespace samewise::conformance::onnx_text {

// Its numbers depend on that text alone, on every platform, so ids are stable.
std::minstd_rand engine_for(std::string_view text);

// Other types and data stay alone: a runtime may lack the type, and NaN hides all else.
bool can_be_mixed(const Entry& entry, Pick pick);

struct MixRules {
  std::function<bool(const Picks&)> agree;     // By the entry's own words, which is cheap.
  std::function<bool(const Picks&)> is_valid;  // As a model.
};

// Each valid one of `pairs` is within a mix. Further mixes, as many as the entry has values to
// combine, greedily cover the other pairs of values and the triples of choices.
std::vector<Picks> mixes_of(const Entry& entry, std::vector<Picks> pairs, const MixRules& rules);

}  // namespace samewise::conformance::onnx_text
