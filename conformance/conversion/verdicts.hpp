// The registry's entries for what is found of a converted model as a whole.
#pragma once

#include <algorithm>

#include "conformance/causes/direct_causes.hpp"

namespace samewise::conformance::conversion {

inline constexpr CauseEntry verdict_causes[] = {
    {"conversion/finding", "it {}", 0, "The first finding follows."},
    {"conversion/losses", "what {} of its nodes lose adds up to that much, and most is lost {}"},
    {"conversion/rounding", "the rounding of its narrower types adds up to that much"},
    {"unknown/no-region", "no region of the converted model accounts for that much"},
    {"unknown/swapped",
     "the original is quantised and the converted model is not, so they may be given the wrong way "
     "round"},
    {"frozen-size", "only takes other sizes than the original does here, {}"},
    {"cannot-run", "cannot run on inputs that the original takes"},
    {"changed-shape", "gives the output \"{}\" as {}"},
    {"changed-type",
     "gives the output \"{}\" as {}, with values that the original's {} cannot hold"},
    {"changed-type/input", "takes the input \"{}\" as {}, which drops the fractions of its values"},
    {"changed-output",
     "has other values than the original in the output \"{}\", which one of the two has as a "
     "constant"},
    {"/wider-values",
     "keeps wider values than the file says, and so stays within {} of the original"},
    {"/same-as-original", "gives the original's"},
    {"/missing-output", "has no output for the original's \"{}\""},
    {"/nothing-given",
     "has nothing to be held against in \"{}\", which the original leaves empty on these inputs"},
    {"/nothing-finite",
     "has nothing to be held against in \"{}\", where the original gives no finite number"}};

inline const CauseEntry* verdict_cause(std::string_view key) {
  return &*std::ranges::find(verdict_causes, key, &CauseEntry::key);
}

}  // namespace samewise::conformance::conversion
