#include "conformance/conversion/framework/sentences.hpp"

#include "conformance/causes/registry.hpp"

namespace samewise::conformance {

void add_framework_causes(Registry& r) {
  for (const CauseEntry* entry : conversion::framework_cause::all) r.cause(entry->key, entry->text);
}

}  // namespace samewise::conformance
