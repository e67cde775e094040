// What a report says of a converted model, besides its comparison and its findings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace samewise::conformance {

// The subject whose comparison, results and findings are those of the conversion.
inline constexpr const char* conversion_subject = "conversion";

// One region of the converted model. Errors are the root mean square over the original's.
struct RegionProfile {
  std::string node;  // The last that computes something.
  std::string op;
  double own_error = 0;          // Of the region alone, on the original's values.
  double accumulated_error = 0;  // In a run of the converted model.
  // Magnitudes in the original, to three digits: the largest in the region, and the typical one of
  // its result.
  double largest = 0;
  double typical = 0;
  // The narrowest type that the result passes through, such as "f16" or "u8"; the largest magnitude
  // that it holds; and its smallest normal number, or its step.
  std::string type = {};
  double type_largest = 0;
  double type_smallest = 0;
};

// What `--fix` did.
struct Repair {
  std::string path;
  bool is_written = false;
  std::string obstacle = {};            // If it is not: why.
  uint32_t regions = 0;                 // Those that were put back,
  std::vector<std::string> nodes = {};  // and the converted model's nodes that they replace.
  // Of all weights, and of those in 16 bits or fewer.
  uint64_t bytes_before = 0;
  uint64_t bytes_after = 0;
  uint64_t narrow_bytes_after = 0;
  // Of the file that was written, on the worst sample: as in Comparison, and in Conversion.
  double error = 0;
  double cosine = 1;
};

struct Conversion {
  std::string converted;  // The model's label.
  double cosine = 1;      // Between the two models' outputs: the lowest of any output and sample.
  std::vector<RegionProfile> regions = {};  // In the converted model's order, on the worst sample.
  std::optional<Repair> repair = {};
};

}  // namespace samewise::conformance
