// An entry with each of its choices made.
#pragma once

#include "conformance/cases/onnx/entry.hpp"

namespace samewise::conformance::onnx_text {

// Runtimes promise nothing for earlier ones.
inline constexpr int64_t oldest_usual_opset = 7;

struct Variant {
  std::shared_ptr<const Entry> entry;
  // The choices that are off their base, and the variables that were set.
  std::map<std::string, Option, std::less<>> changes = {};
  std::string id = {};
  Level level = Level::quick;
  // It is a base, a named case or one written value, so it is a mistake if it is invalid.
  bool is_written = false;
  bool is_mix = false;  // Only as a mix or in a context is it at its level.

  // Of a choice or a variable. Null if there is none.
  const Option* find(std::string_view name) const;
  // These throw if there is none.
  const Option& operator[](std::string_view name) const;
  bool meets(const Conditions& conditions) const;
  // Empty if there is none.
  std::string label_of(std::string_view name) const;
  // The schema of a seed's op. Null if it has none.
  const onnx::OpVersion* version() const;
};

// With only what the base's values set.
Variant base_of(std::shared_ptr<const Entry> entry);
// Nothing if they disagree, are ruled out, or raise the entry's level.
std::optional<Variant> variant_with(const std::shared_ptr<const Entry>& entry, const Picks& picks);
// Those up to that level. Whether each is valid shows only when it is built, as `is_valid` does
// for the mixes of a seed, which stand in for other variants.
std::vector<Variant> variants_of(const std::shared_ptr<const Entry>& entry, Level level,
                                 bool (*is_valid)(const Variant&));

// The opset with which a model gets that version of the seed's op.
int64_t opset_for(const Entry& entry, const onnx::OpVersion& version);
// Of the versions that have these attributes and places, the nearest to `opset`. Null if none has.
const onnx::OpVersion* nearest_version(const Entry& entry, int64_t opset, const Names& attributes,
                                       const std::vector<Place>& places);
bool has_place(const onnx::OpVersion& version, Place place);

}  // namespace samewise::conformance::onnx_text
