// Subjects in Python: runtimes that take ONNX models, and optimisers that rewrite them.
#pragma once

#include "conformance/cases/onnx_case.hpp"
#include "conformance/judge/judge.hpp"
#include "conformance/subjects/runners/runner_name.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

struct Finding;

// Starts it in its own `python`, else in SAMEWISE_PYTHON, else in the python3 of the PATH. Throws
// if it is unavailable, or if an option is unknown.
std::unique_ptr<Subject> open_runner(const Context& context, const std::string& entry,
                                     const SubjectOptions& options);

// Whether it only rewrites models, which the reference then runs.
bool is_optimiser(const Subject& subject);

struct RunnerListing {
  std::string name;
  std::string kind;     // "runner" or "optimiser".
  std::string version;  // Empty if it is not installed.
  std::string reason;   // If so: how to install it.
};
// The built-in ones, none of which is imported for this. Throws if Python does not start.
std::vector<RunnerListing> list_runners(const SubjectOptions& options);

struct ReproScript {
  std::string python;
  std::string arrays;  // The bytes of the arrays.npz that it reads, if its data is large.
};
// Shows a finding with the runtime alone. Nothing for a plugin. Throws if it cannot be written.
std::optional<ReproScript> repro_script(Subject& subject, const Finding& finding);

}  // namespace samewise::conformance
