#include "conformance/causes/diagnosis.hpp"

#include "conformance/causes/casebook.hpp"

namespace samewise::conformance {

Cause name_cause(const Judge& judge, Subject& subject, const Case& c, const Tensors& outputs,
                 uint64_t seed) {
  Casebook casebook(judge, subject, seed);
  casebook.file(c, judge.expect(c), {.outputs = outputs});
  return casebook.ruling(0).second;
}

Finding investigate(const Judge& judge, Subject& subject, const Case& c, const Outcome& outcome,
                    uint64_t seed) {
  Casebook casebook(judge, subject, seed);
  casebook.file(c, judge.expect(c), outcome);
  return casebook.close().at(0);
}

}  // namespace samewise::conformance
