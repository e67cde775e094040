#include "conformance/causes/cause_search.hpp"

#include "conformance/causes/cause_search.hpp"

namespace samewise::conformance {

Cause name_cause(const Judge& judge, Subject& subject, const Case& c, const Tensors& outputs,
                 uint64_t seed) {
  CauseSearch search(judge, subject, seed);
  search.file(c, judge.expect(c), {.outputs = outputs});
  return search.ruling(0).second;
}

Finding diagnose(const Judge& judge, Subject& subject, const Case& c, const Outcome& outcome,
                    uint64_t seed) {
  CauseSearch search(judge, subject, seed);
  search.file(c, judge.expect(c), outcome);
  return search.close().at(0);
}

}  // namespace samewise::conformance
