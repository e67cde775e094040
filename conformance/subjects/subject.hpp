// Whatever is judged: a plugin, or a runtime with ONNX's backend interface.
#pragma once

#include <functional>

#include "conformance/cases/case.hpp"
#include "conformance/causes/cause.hpp"
#include "conformance/judge/verdict.hpp"

namespace samewise {
class Executable;
}

namespace samewise::conformance {

struct Expectation;

struct SubjectInfo {
  std::string name;  // As reports show it.
  std::string version;
  std::string device;
  bool is_runner = false;
  std::string argument = {};  // What --backends takes to open it again. Empty means `name`.
};

struct SubjectOptions {
  uint32_t threads = 0;  // 0: every core.
  sw_allow allow = 0;
  double timeout_seconds = 20;  // After this, one case has hung.
  std::string python = {};      // For runners, unless SAMEWISE_PYTHON is set. Else python3.
};

struct Outcome {
  enum class Status { ran, declined, error, crash, hang, broke_contract };

  Status status = Status::ran;
  Tensors outputs = {};  // If it ran: plain, and the caller's to keep.
  Cause cause = {};      // If it did not. It has an id only for a broken contract.

  bool ran() const { return status == Status::ran; }
  // For one that did not run. A broken contract is drift.
  Verdict verdict() const;
};

// For one thread at a time.
class Subject {
 public:
  explicit Subject(SubjectInfo info = {}) : info_(std::move(info)) {}
  virtual ~Subject() = default;

  const SubjectInfo& info() const { return info_; }
  void rename(std::string name) { info_.name = std::move(name); }

  // Computes the case with no fallback. What goes wrong in the subject is an outcome; only a fault
  // of the suite itself is an exception.
  virtual Outcome run(const Case& c) = 0;

  // Whether the subject's own standard allows an outcome that ours does not, which makes the
  // verdict `open`. It is asked about every outcome that neither passed nor was declined.
  virtual bool leaves_open(const Case&, const Expectation&, const Outcome&, const Cause&) const {
    return false;
  }

  // For a case that fails: the pass without which the outcome `is_right`, if the subject has
  // passes.
  virtual std::optional<FaultyPass> faulty_pass(
      const Case&, const std::function<bool(const Outcome&)>& /*is_right*/) {
    return std::nullopt;
  }

 protected:
  SubjectInfo info_;
};

// The outcome of a case in which core does all the work, so that it says nothing of the backend.
std::optional<Outcome> outcome_if_idle(const Executable& executable);

// Computes in this process, so a crash is the caller's and no contract is checked.
std::unique_ptr<Subject> open_in_process(const Context& context, const std::string& backend,
                                         const SubjectOptions& options = {},
                                         uint32_t compile_flags = 0);

}  // namespace samewise::conformance
