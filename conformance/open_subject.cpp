#include "conformance/subject.hpp"
#include "conformance/workers/worker.hpp"

namespace samewise::conformance {

std::unique_ptr<Subject> open_subject(const Context&, const std::string& name,
                                      const SubjectOptions& options) {
  return open_plugin_worker(name, options);
}

}  // namespace samewise::conformance
