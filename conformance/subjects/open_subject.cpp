#include "conformance/subjects/runners/runner.hpp"
#include "conformance/subjects/subject.hpp"
#include "conformance/subjects/workers/worker.hpp"

namespace samewise::conformance {

std::unique_ptr<Subject> open_subject(const Context& context, const std::string& name,
                                      const SubjectOptions& options) {
  if (names_runner(name)) return open_runner(context, name, options);
  return open_plugin_worker(name, options);
}

}  // namespace samewise::conformance
