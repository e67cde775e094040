// Runs cases on a plugin in this process, and holds it to the contract of plugin.h.
#include <fmt/format.h>

#include <cstring>
#include <samewise/cpp/executable.hpp>
#include <semaphore>
#include <thread>

#include "conformance/subjects/workers/interposer.hpp"

namespace samewise::conformance {
namespace {

// Larger cases are run twice, but not from several threads.
constexpr int64_t most_bytes_for_threads = 256 << 10;
constexpr uint8_t second_poison = 0x3C;  // A small, ordinary number in every float type.
// Another, so that workspace which is copied to an output is not taken for an unwritten output.
constexpr uint8_t second_workspace_poison = 0x3D;

struct Breach {
  Cause cause;
};

Tensors run_under(const RunSettings& settings, const Executable& executable, const Stream& stream,
                  const Tensors& inputs) {
  Watch watch(settings);
  Tensors outputs = executable.run(stream, inputs);
  if (watch.breach) throw Breach{{watch.breach}};
  return outputs;
}

bool have_same_bits(const Tensors& a, const Tensors& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const Tensor& x, const Tensor& y) {
    return std::memcmp(x.data(), y.data(), x.bytes()) == 0;
  });
}

// Other data from the same domain. The operands of an elementwise op keep their partners.
Tensors reversed_inputs(const Tensors& inputs) {
  Tensors reversed;
  for (const Tensor& input : inputs) {
    Ints strides = input.strides();
    auto* last = static_cast<std::byte*>(input.data());
    for (size_t axis = 0; axis < strides.size() && input.count() > 0; ++axis) {
      last += (input.view().shape[axis] - 1) * strides[axis] * element_size(input.dtype());
      strides[axis] = -strides[axis];
    }
    reversed.push_back(Tensor::wrap(input.dtype(), input.shape(), strides, last).copy());
  }
  return reversed;
}

// Elements that still hold the poison in both runs, or nothing.
CauseKey unwritten_elements(const Tensors& first, const Tensors& second) {
  for (size_t k = 0; k < first.size(); ++k) {
    const int64_t size = element_size(first[k].dtype());
    const auto holds = [&](const Tensor& tensor, int64_t i, uint8_t poison) {
      const auto* element = static_cast<const uint8_t*>(tensor.data()) + i * size;
      return std::count(element, element + size, poison) == size;
    };
    const int64_t total = first[k].count();
    int64_t count = 0;
    int64_t earliest = 0;
    for (int64_t i = total; i-- > 0;) {
      if (!holds(first[k], i, first_poison) || !holds(second[k], i, second_poison)) continue;
      ++count;
      earliest = i;
    }
    if (count == 0) continue;
    if (count == total) return "output-not-written/all";
    return earliest + count == total ? CauseKey("output-not-written/tail")
                                     : "output-not-written/some";
  }
  return {};
}

std::string refusal_reason(const Placement& placement) {
  for (const sw_place* entry : placement.entries()) {
    const bool is_refused =
        entry->kind == SW_PLACE_NOWHERE || std::string_view(entry->device) == "reference";
    if (is_refused && entry->refusal_count > 0) return entry->refusals[0]->reason;
  }
  return "";
}

bool is_left_to_the_reference(const Placement& placement) {
  bool has_work = false;
  for (const sw_place* entry : placement.entries()) {
    if (std::string_view(entry->device) == "reference") {
      has_work = true;
    } else if (entry->kind == SW_PLACE_COMPUTED) {
      return false;
    }
  }
  return has_work;
}

// A thread that does one job at a time for another.
class SecondThread {
 public:
  ~SecondThread() {
    begin({});
    thread_.join();
  }

  void begin(std::function<void()> job) {
    finish();
    job_ = std::move(job);
    is_busy_ = true;
    begun_.release();
  }

  // False if the job is still running after that long.
  bool finish_within(std::chrono::milliseconds timeout) {
    is_busy_ = is_busy_ && !done_.try_acquire_for(timeout);
    return !is_busy_;
  }

  void finish() {
    if (std::exchange(is_busy_, false)) done_.acquire();
  }

 private:
  std::function<void()> job_;
  bool is_busy_ = false;
  std::counting_semaphore<> begun_{0};
  std::counting_semaphore<> done_{0};
  std::thread thread_{[this] {
    for (begun_.acquire(); job_; begun_.acquire()) {
      job_();
      done_.release();
    }
  }};
};

struct Trial {
  Graph graph;
  CompileOptions options;
  Executable executable;
  Tensors inputs;
  Tensors outputs;  // Of the first run.
};

class ContractChecker final : public Subject {
 public:
  ContractChecker(const std::string& backend, const SubjectOptions& options)
      : watched_(open_watched(backend)), options_(options), stream_(options.threads) {
    const sw_device_info& device = watched_.device.info();
    info_ = {watched_.name, device.backend->version, device.description};
  }

  Outcome run(const Case& c) override {
    using Status = Outcome::Status;
    std::vector<Device> devices = {watched_.device};
    if (c.as_deployed) devices.push_back(watched_.context.open("reference"));
    const CompileOptions options{.devices = devices,
                                 .allow = options_.allow,
                                 .flags = c.as_deployed ? 0U : uint32_t{SW_COMPILE_VERBATIM},
                                 .max_threads = options_.threads};
    Trial trial{c.graph(), options, {}, c.inputs()};
    try {
      trial.executable = compile(trial);
      if (const auto idle = outcome_if_idle(trial.executable); idle && !c.as_deployed) return *idle;
      if (const Placement placement = trial.executable.placement();
          c.as_deployed && is_left_to_the_reference(placement)) {
        return {Status::declined, {}, {.message = refusal_reason(placement)}};
      }
      for (const Tensors& earlier : c.earlier_calls) {
        // A program is compiled for one set of shapes.
        if (std::ranges::equal(earlier, trial.inputs, have_same_type_and_shape))
          run_under({.uses_guards = !c.is_bulk}, trial.executable, stream_, earlier);
      }
      trial.outputs =
          run_under({.uses_guards = !c.is_bulk}, trial.executable, stream_, trial.inputs);
      if (c.is_bulk) return {Status::ran, trial.outputs};
      check_repeats(trial);
      int64_t bytes = 0;
      for (const Source& source : c.sources) bytes += source.tensor.bytes();
      for (const Tensor& output : trial.outputs) bytes += output.bytes();
      if (bytes <= most_bytes_for_threads) check_threads(trial);
      return {Status::ran, trial.outputs};
    } catch (const Breach& breach) {
      return {Status::broke_contract, {}, breach.cause};
    } catch (const Error& error) {
      if (error.status() == SW_DECLINED) {
        const Placement placement(watched_.context, trial.graph, options);
        return {Status::declined, {}, {.message = refusal_reason(placement)}};
      }
      // Core's message starts with the interposer's name for the plugin, which the user never
      // chose.
      const std::string text = error.what();
      const std::string alias = fmt::format("backend \"{}\" ", watched_.device.name());
      return {Status::error,
              {},
              {.message = text.starts_with(alias) ? text.substr(alias.size()) : text}};
    }
  }

 private:
  Executable compile(const Trial& trial) const {
    Watch watch;
    Executable executable(watched_.context, trial.graph, trial.options);
    if (watch.breach) throw Breach{{watch.breach}};
    return executable;
  }

  // Changes one thing at a time, to find which of them the result depends on.
  CauseKey why_runs_differ(const Trial& trial, const Tensors& second) const {
    if (const CauseKey cause = unwritten_elements(trial.outputs, second)) return cause;
    const auto again = [&](const RunSettings& settings) {
      return have_same_bits(trial.outputs,
                            run_under(settings, trial.executable, stream_, trial.inputs));
    };
    const CauseKey varies = "nondeterministic/run";
    constexpr int repeats = 6;
    for (const bool vary_workspace : {true, false}) {
      const RunSettings varied = vary_workspace
                                     ? RunSettings{.workspace_poison = second_workspace_poison}
                                     : RunSettings{.output_poison = second_poison};
      // Each condition runs twice in a row, so that a result which alternates is not mistaken.
      int changed = 0;
      for (int i = 0; i < repeats; ++i) {
        if (!again({}) || !again({})) return varies;
        changed += (again(varied) ? 0 : 1) + (again(varied) ? 0 : 1);
      }
      if (changed == 0) continue;
      if (changed < 2 * repeats) return varies;
      return vary_workspace ? CauseKey("reads-old-workspace") : "reads-old-output";
    }
    return varies;
  }

  void check_repeats(const Trial& trial) {
    const Tensors second = run_under({second_poison, second_workspace_poison}, trial.executable,
                                     stream_, trial.inputs);
    if (have_same_bits(trial.outputs, second)) return;
    if ((options_.allow & SW_ALLOW_NONDETERMINISTIC) == 0)
      throw Breach{{why_runs_differ(trial, second)}};
    if (const CauseKey cause = unwritten_elements(trial.outputs, second)) throw Breach{{cause}};
  }

  void check_threads(const Trial& trial) {
    const Tensors other_inputs = reversed_inputs(trial.inputs);
    const auto run_other_here = [&](const Executable& executable) {
      return run_under({}, executable, single_stream_, other_inputs);
    };
    // A fresh program that has never seen the first inputs gives the results for the others.
    const Tensors expected = run_other_here(compile(trial));
    const auto is_repeatable = [&] {
      for (int i = 0; i < 8; ++i) {
        check_repeats(trial);
        if (!have_same_bits(expected, run_other_here(compile(trial)))) return false;
      }
      return true;
    };
    const auto blame = [&](CauseKey cause, const std::vector<Cause>& failure) {
      if ((options_.allow & SW_ALLOW_NONDETERMINISTIC) != 0) return;
      if (!is_repeatable()) throw Breach{{"nondeterministic/compile"}};
      throw Breach{{.entry = cause, .parts = failure}};
    };

    Tensors elsewhere;
    std::vector<Cause> failure;  // Of the second thread, if it gave no outputs.
    bool has_begun = false;
    const auto begin_other = [&] {
      has_begun = true;
      second_thread_.begin([&] {
        try {
          elsewhere = run_under({}, trial.executable, second_stream_, other_inputs);
        } catch (const Error& error) {
          failure = {Cause{.message = error.what()}};
        } catch (const Breach& breach) {
          failure = {breach.cause};
        }
      });
    };
    const auto on_pause = [&] {
      if (has_begun) return;
      begin_other();
      const bool finished = second_thread_.finish_within(std::chrono::milliseconds(100));
      blocked_pauses_ = finished ? 0 : blocked_pauses_ + 1;
    };
    constexpr int most_blocked = 5;
    if (blocked_pauses_ >= most_blocked || watched_.device.info().has_own_memory != 0) {
      begin_other();
    }
    Tensors interrupted;
    try {
      interrupted = run_under({.on_pause = on_pause}, trial.executable, stream_, trial.inputs);
    } catch (const Error& error) {
      second_thread_.finish();
      throw Breach{{.entry = "not-thread-safe/error", .message = error.what()}};
    } catch (...) {
      second_thread_.finish();
      throw;
    }
    if (!has_begun) begin_other();
    second_thread_.finish();
    if (have_same_bits(expected, elsewhere) && have_same_bits(trial.outputs, interrupted)) return;

    if (!have_same_bits(expected, run_other_here(trial.executable))) {
      blame("stale-input", {});
    }
    const std::vector<Cause> overlapping_failure = std::exchange(failure, {});
    elsewhere.clear();
    begin_other();
    second_thread_.finish();
    if (!have_same_bits(expected, elsewhere)) blame("tied-to-thread", failure);
    blame("not-thread-safe", overlapping_failure);
  }

  WatchedDevice watched_;
  SubjectOptions options_;
  Stream stream_;
  Stream single_stream_{1};
  Stream second_stream_{1};
  // A plugin that takes a lock in `run` makes the second thread wait for the paused one.
  int blocked_pauses_ = 0;
  SecondThread second_thread_;
};

}  // namespace

std::unique_ptr<Subject> open_checked_plugin(const std::string& backend,
                                             const SubjectOptions& options) {
  return std::make_unique<ContractChecker>(backend, options);
}

}  // namespace samewise::conformance
