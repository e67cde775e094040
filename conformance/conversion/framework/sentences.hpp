// The causes that only a framework's program shows.
#pragma once

#include "conformance/causes/direct_causes.hpp"

namespace samewise::conformance {

class Registry;
void add_framework_causes(Registry& r);

namespace conversion::framework_cause {

// Of findings.
inline constexpr CauseEntry frozen_branch{
    "frozen-branch", "always goes one way at a branch on {}, since tracing froze it"};
inline constexpr CauseEntry frozen_size{"frozen-size/read",
                                        "has a size as a constant, since tracing froze it"};
inline constexpr CauseEntry frozen_value{
    "frozen-value", "has a value of the traced input as a constant, since tracing froze it"};
inline constexpr CauseEntry frozen_argument{
    "frozen-value/argument", "has the argument \"{}\" as a constant, since it is no tensor"};
inline constexpr CauseEntry mistranslated{"mistranslated",
                                          "does not compute what {} does, on the same operands"};

// Of a comparison.
inline constexpr CauseEntry exporter_node{"exporter/node", "it translates {} wrongly, as {}"};
inline constexpr CauseEntry exporter_frozen{"exporter/frozen", "tracing froze {}"};
inline constexpr CauseEntry exporter_whole{
    "exporter/whole",
    "its unoptimised export differs from {} too, and no single node was found at fault"};
inline constexpr CauseEntry exporter_sample{
    "exporter/sample", "its export for the first sample does not hold for this one"};
inline constexpr CauseEntry exporter_size_one{
    "exporter/size-of-one",
    "its export for the first sample does not hold for this one; that sample has a size of 1, "
    "which tracing often freezes"};
inline constexpr CauseEntry optimiser{
    "optimiser", "the export agrees with {} until the exporter's optimiser has run"};
inline constexpr CauseEntry rounding{
    "rounding",
    "{}'s own outputs are {} from those of its run in f64, and the converted model's {}"};

inline constexpr const CauseEntry* all[] = {&frozen_branch,     &frozen_size,    &frozen_value,
                                            &frozen_argument,   &mistranslated,  &exporter_node,
                                            &exporter_frozen,   &exporter_whole, &exporter_sample,
                                            &exporter_size_one, &optimiser,      &rounding};

}  // namespace conversion::framework_cause
}  // namespace samewise::conformance
