#include "conformance/subject.hpp"

namespace samewise::conformance {

std::unique_ptr<Subject> open_subject(const Context& context, const std::string& name,
                                      const SubjectOptions& options) {
  return open_in_process(context, name, options);
}

}  // namespace samewise::conformance
