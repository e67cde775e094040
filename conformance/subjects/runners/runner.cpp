#include "conformance/subjects/runners/runner.hpp"

#include "conformance/subjects/workers/worker.hpp"

namespace samewise::conformance {
namespace {

std::vector<std::string> runner_command(const std::string& name, const SubjectOptions& options) {
  const char* python = std::getenv("SAMEWISE_PYTHON");
  const std::string usual = options.python.empty() ? "python3" : options.python;
  // Left to itself, a runtime may count the cores of a container's host.
  uint32_t threads = options.threads;
  if (threads == 0) check(sw_default_threads(&threads));
  return {python != nullptr && *python != '\0' ? python : usual, "-B",
          worker_file("runners/runner_worker.py"), name, std::to_string(threads)};
}

class Runner final : public Subject {
 public:
  Runner(const Context& context, const std::string& name, const SubjectOptions& options)
      : worker_(name, runner_command(name, options), options.timeout_seconds),
        judge_(context, options.allow, options.threads) {
    info_ = worker_.info();
    info_.is_runner = true;
  }

  Outcome run(const Case& c) override {
    Message request;
    try {
      if (c.onnx_path.empty()) {
        request.add("model").add(onnx_model_of(c));
      } else {
        request.add("path").add(c.onnx_path);
      }
    } catch (const Error& error) {
      if (error.status() != SW_DECLINED) throw;
      return {Outcome::Status::declined, {}, {.message = std::string(error.message())}};
    }
    // A stateful fault must not leak into the next case, so only a sweep's parts share a model.
    const bool is_sweep =
        c.is_bulk && c.onnx_model.empty() && c.onnx_path.empty() && c.earlier_calls.empty();
    std::vector<Tensors> calls = c.earlier_calls;
    calls.push_back(c.inputs());
    Ints counts = {is_sweep ? 1 : 0};
    for (const Tensors& inputs : calls) counts.push_back(std::ssize(inputs));
    request.add(counts);
    for (const Tensors& inputs : calls) {
      for (const Tensor& input : inputs) request.add(input);
    }
    return worker_.ask(request);
  }

  bool leaves_open(const Case& c, const Expectation& expectation, const Outcome& outcome,
                   const Cause& cause) const override {
    return onnx_allows(judge_, c, expectation, outcome, cause);
  }

 private:
  Worker worker_;
  Judge judge_;
};

}  // namespace

bool names_runner(const std::string& name) {
  return name == "onnxruntime" || name == "openvino" || name.ends_with(".py");
}

std::unique_ptr<Subject> open_runner(const Context& context, const std::string& name,
                                     const SubjectOptions& options) {
  return std::make_unique<Runner>(context, name, options);
}

}  // namespace samewise::conformance
