// `conform` and `diff` from start to end, as the command line and Python both run them.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/conversion/framework/program.hpp"
#include "conformance/diff/diff.hpp"
#include "conformance/driver/suite.hpp"

namespace samewise::conformance {

struct Request {
  // Names, plugin paths and runners. None means every available plugin but the reference.
  std::vector<std::string> backends = {};
  SubjectOptions options = {};
  uint64_t seed = 0;
  bool strict = false;
  std::string baseline = {};  // The path of an earlier report.
  std::string repro = {};     // A folder for the findings' repros.

  // Each of these may be empty.
  Progress progress = {};
  std::function<void(const std::string&)> note = {};  // Told of a plugin that is left out.
  // See InterruptionWatch. The report then has the results so far, and says that it is cut short.
  // Several threads may call it.
  std::function<bool()> is_interrupted = {};
};

using Subjects = std::vector<std::unique_ptr<Subject>>;

// Throws if one is unavailable. Of those that nobody named, one that dies as it loads gets a note.
Subjects open_subjects(const Context& context, const Request& request,
                       std::vector<std::string>* out_notes = nullptr);

// The selected cases that one of these backends gets.
Recipes recipes_for(const std::vector<std::string>& backends, Selection selection);

Report conform(const Context& context, const Request& request, const Selection& selection,
               const std::optional<Shard>& shard = {});

Report diff(const Context& context, const Request& request, const onnx::Model& model,
            const std::vector<Sample>& samples, const DiffOptions& options = {});

// Holds a converted model against its original. Only the backends that the request names are
// judged, on the converted model.
Report diff(const Context& context, const Request& request, const onnx::Model& original,
            const onnx::Model& converted, const std::vector<Sample>& samples,
            const DiffOptions& options = {});

// The same with a framework's program as the original. Without a converted model, the export that
// a user gets by default is judged.
Report diff(const Context& context, const Request& request,
            const conversion::SourceProgram& original, const std::optional<onnx::Model>& converted,
            const DiffOptions& options = {});

}  // namespace samewise::conformance
