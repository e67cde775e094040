#include "conformance/conversion/causes/diagnosis.hpp"

namespace samewise::conformance::conversion {

Diagnosis diagnose(Alignment& alignment, const MatchedRegion& region, uint64_t /*seed*/) {
  return {{"unknown"}, alignment.converted().split().names(region.nodes)};
}

}  // namespace samewise::conformance::conversion
