// The search for few regions that are enough to put back.
#pragma once

#include "conformance/conversion/repair/trials.hpp"

namespace samewise::conformance::conversion {

class RepairSearch {
 public:
  RepairSearch(const RepairJob& job, const Splicer& splicer, Trials& trials);

  // Adds a check to those that a set must pass. False if it was among them.
  bool require(const Check& check);
  // The largest `Score::share` that passes it.
  double allowed_share(const Check& check) const;

  // A set that passes, found by adding to `start` and then dropping what is not needed. Throws
  // SW_DECLINED if not even all regions do.
  RegionSet improve(const RegionSet& start);

 private:
  using RegionList = std::vector<size_t>;

  void add_candidate(size_t region);
  bool loses_in_its_output(size_t region) const;

  std::optional<Score> first_failure(const RegionSet& regions);
  bool passes(const RegionSet& regions) { return !first_failure(regions); }
  uint64_t bytes_with(const RegionSet& regions) const;

  std::optional<RegionSet> with_shortest_prefix(const RegionSet& start);
  RegionSet without_needless(RegionSet regions);
  RegionSet with_cheaper_members(RegionSet regions);
  RegionSet with_overflow_risks(const RegionSet& regions);

  const RepairJob& job_;
  const Splicer& splicer_;
  Trials& trials_;
  RegionList candidates_;  // Every region, the likeliest first.
  std::vector<Check> checks_;
  // A set that only just passes would fail on other inputs, or on a backend that rounds otherwise.
  double margin_ = 0.8;
  std::map<std::pair<RegionSet, Check>, Score> scores_;
};

}  // namespace samewise::conformance::conversion
