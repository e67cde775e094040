#include "conformance/subjects/runners/runner.hpp"

#include <fmt/ranges.h>

#include <sstream>

#include "conformance/driver/interruption.hpp"
#include "conformance/latitude/latitude.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/subjects/runners/narrow_precision.hpp"
#include "conformance/subjects/runners/pass_search.hpp"
#include "conformance/subjects/runners/rewritten.hpp"
#include "conformance/subjects/runners/script_bounds.hpp"
#include "conformance/subjects/workers/worker.hpp"

namespace samewise::conformance {
namespace {

std::vector<std::string> python_command(const std::string& own, const SubjectOptions& options,
                                        const char* program) {
  const char* setting = std::getenv("SAMEWISE_PYTHON");
  const std::string usual = options.python.empty() ? "python3" : options.python;
  const std::string shared = setting != nullptr && *setting != '\0' ? setting : usual;
  return {own.empty() ? shared : own, "-B", worker_file(program)};
}

Worker start_worker(const std::string& entry, const RunnerName& name,
                    const SubjectOptions& options) {
  // Left to itself, a runtime may count the cores of a container's host.
  uint32_t threads = options.threads;
  if (threads == 0) check(sw_default_threads(&threads));
  std::vector<std::string> environment;
  for (const char* library : {"OMP", "OPENBLAS", "RAYON", "TVM"}) {
    environment.push_back(fmt::format("{}_NUM_THREADS={}", library, threads));
  }
  auto command = python_command(name.python, options, "runners/runner_worker.py");
  command.push_back(name.runner);
  for (const auto& [key, value] : name.options) command.push_back(key + "=" + value);
  command.push_back(std::to_string(threads));
  return {entry, std::move(command), options.timeout_seconds, std::move(environment)};
}

// The 16-bit type that the runner is told to compute f32 in, or 0.
sw_dtype precision_of(const std::string& entry, const RunnerName& name, sw_allow allow) {
  const auto option = name.options.find("precision");
  const std::string asked = option == name.options.end() ? "" : option->second;
  if (asked != "f16" && asked != "bf16") return 0;
  if ((allow & SW_ALLOW_BF16) == 0) {
    throw Error(SW_INVALID_ARGUMENT,
                fmt::format("backend \"{}\": the bounds of f32 cannot be met in {}; add `--allow "
                            "bf16`, which widens them for either 16-bit type",
                            entry, asked));
  }
  return asked == "f16" ? SW_F16 : SW_BF16;
}

// A worker sends text and files as tensors of bytes.
std::string bytes_in(const Outcome& reply, size_t index = 0) {
  if (index >= reply.outputs.size() || reply.outputs[index].bytes() == 0) return "";
  const Tensor& bytes = reply.outputs[index];
  return {static_cast<const char*>(bytes.data()), static_cast<size_t>(bytes.bytes())};
}

Message request_without(std::string_view verb, const Passes& disabled) {
  Message request;
  request.add(verb).add(fmt::to_string(fmt::join(disabled, "\n")));
  return request;
}

// Throws SW_DECLINED if ONNX cannot say the same.
void add_model(Message& request, const Case& c) {
  if (c.onnx_path.empty()) {
    request.add("model").add(onnx_model_of(c));
  } else {
    request.add("path").add(c.onnx_path);
  }
}

void add_calls(Message& request, const Case& c) {
  std::vector<Tensors> calls = c.earlier_calls;
  calls.push_back(c.inputs());
  Ints counts;
  for (const Tensors& inputs : calls) counts.push_back(std::ssize(inputs));
  request.add(counts);
  for (const Tensors& inputs : calls) {
    for (const Tensor& input : inputs) request.add(input);
  }
}

// A stateful fault must not leak into the next case, so only these share a prepared model.
bool is_part_of_sweep(const Case& c) {
  return c.is_bulk && c.onnx_model.empty() && c.onnx_path.empty() && c.earlier_calls.empty();
}

// python/runner_worker.py has the requests.
class Runner final : public Subject {
 public:
  Runner(const Context& context, const std::string& entry, const RunnerName& name,
         const SubjectOptions& options)
      : precision_(precision_of(entry, name, options.allow)),
        timeout_seconds_(options.timeout_seconds),
        worker_(start_worker(entry, name, options)),
        judge_(context, options.allow, options.threads),
        is_optimiser_(worker_.greeting().take_text() == "optimiser") {
    info_ = worker_.info();
    info_.is_runner = true;
    for (const auto& [key, value] : name.options) info_.name += ":" + key + "=" + value;
    if (!name.label.empty()) info_.name = name.label;
  }

  bool is_optimiser() const { return is_optimiser_; }

  Outcome run(const Case& c) override { return run_without(c, {}); }

  bool leaves_open(const Case& c, const Expectation& expectation, const Outcome& outcome,
                   const Cause& cause) const override {
    if (onnx_allows(judge_, c, expectation, outcome, cause)) return true;
    return precision_ != 0 && outcome.ran() &&
           onnx_allows(judge_, c, expect_in_precision(judge_, c, precision_), outcome, cause);
  }

  std::optional<FaultyPass> faulty_pass(
      const Case& c, const std::function<bool(const Outcome&)>& is_right) override {
    bool has_hung = false;  // Each further try could cost the whole timeout.
    const Passes found = passes_at_fault(passes(), [&](const Passes& disabled) {
      if (has_hung) return false;
      const Outcome outcome = run_without(c, disabled);
      has_hung = outcome.status == Outcome::Status::hang;
      return outcome.ran() && is_right(outcome);
    });
    if (found.empty() || has_hung) return std::nullopt;
    return FaultyPass{fmt::to_string(fmt::join(found, " + ")),
                      bytes_in(ask(request_without("switch_off", found)))};
  }

  ReproScript script(const Finding& finding) {
    const std::optional<FaultyPass>& pass = finding.cause.conditions.pass;
    Message request = request_without("script", {});
    add_model(request, finding.smallest);
    add_calls(request, finding.smallest);
    request.add(fmt::format("{} {}: {}", info_.name, info_.version, cause_text(finding.cause)))
        .add(finding.example)
        .add(pass ? pass->switch_off : "")
        .add(verdict_name(finding.verdict))
        .add(fmt::to_string(timeout_seconds_));
    for (const Tensor& tensor : script_bounds(judge_, *this, finding)) request.add(tensor);
    const Outcome reply = ask(request);
    if (!reply.ran()) throw Error(SW_IO_ERROR, "while it was written, " + cause_text(reply.cause));
    return {bytes_in(reply, 0), bytes_in(reply, 1)};
  }

 private:
  Outcome ask(const Message& request) {
    try {
      return worker_.ask(request);
    } catch (const Interrupted&) {
      worker_.discard();  // Its late reply would pass for that to the next request.
      throw;
    }
  }

  const Passes& passes() {
    if (!passes_) {
      std::istringstream lines(bytes_in(ask(request_without("passes", {}))));
      passes_.emplace();
      for (std::string line; std::getline(lines, line);) passes_->push_back(line);
    }
    return *passes_;
  }

  Outcome run_without(const Case& c, const Passes& disabled) {
    const char* verb = is_optimiser_ ? "rewrite" : is_part_of_sweep(c) ? "sweep" : "run";
    Message request = request_without(verb, disabled);
    try {
      add_model(request, c);
    } catch (const Error& error) {
      if (error.status() != SW_DECLINED) throw;
      return {Outcome::Status::declined, {}, {.message = std::string(error.message())}};
    }
    if (!is_optimiser_) add_calls(request, c);
    Outcome reply = ask(request);
    if (!is_optimiser_ || !reply.ran()) return reply;
    return run_rewritten(judge_, c, bytes_in(reply));
  }

  sw_dtype precision_;
  double timeout_seconds_;
  Worker worker_;
  Judge judge_;
  bool is_optimiser_;
  std::optional<Passes> passes_;
};

}  // namespace

std::unique_ptr<Subject> open_runner(const Context& context, const std::string& entry,
                                     const SubjectOptions& options) {
  return std::make_unique<Runner>(context, entry, RunnerName::parse(entry), options);
}

bool is_optimiser(const Subject& subject) {
  const auto* runner = dynamic_cast<const Runner*>(&subject);
  return runner != nullptr && runner->is_optimiser();
}

std::vector<RunnerListing> list_runners(const SubjectOptions& options) {
  Worker worker("python", python_command("", options, "runners/runner_packages.py"),
                options.timeout_seconds, {}, 0);
  std::vector<RunnerListing> listings;
  for (Message& rows = worker.greeting(); !rows.at_end();) {
    listings.push_back({rows.take_text(), rows.take_text(), rows.take_text(), rows.take_text()});
  }
  return listings;
}

std::optional<ReproScript> repro_script(Subject& subject, const Finding& finding) {
  auto* runner = dynamic_cast<Runner*>(&subject);
  return runner != nullptr ? std::optional(runner->script(finding)) : std::nullopt;
}

}  // namespace samewise::conformance
