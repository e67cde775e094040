// Runs cases on a plugin in this process, and holds it to the contract of plugin.h.
#pragma once

#include <samewise/cpp/executable.hpp>
#include <semaphore>
#include <thread>

#include "conformance/subjects/subject.hpp"
#include "conformance/subjects/workers/interposer.hpp"

namespace samewise::conformance {

// A thread that does one job at a time for another.
class SecondThread {
 public:
  SecondThread();
  ~SecondThread();

  void begin(std::function<void()> job);
  // False if the job is still running after that long.
  bool finish_within(std::chrono::milliseconds timeout);
  void finish();

 private:
  std::function<void()> job_;
  bool is_busy_ = false;
  std::counting_semaphore<> begun_{0};
  std::counting_semaphore<> done_{0};
  std::thread thread_;
};

class ContractChecker {
 public:
  ContractChecker(const std::string& backend, const SubjectOptions& options);

  SubjectInfo info() const;
  Outcome run(const Case& c);

 private:
  struct Trial;

  Executable compile(const Trial& trial) const;
  void check_repeats(const Trial& trial);
  void check_threads(const Trial& trial);
  CauseKey why_runs_differ(const Trial& trial, const Tensors& second) const;

  WatchedDevice watched_;
  SubjectOptions options_;
  Stream stream_;
  Stream single_stream_{1};
  Stream second_stream_{1};
  // A plugin that takes a lock in `run` makes the second thread wait for the paused one.
  int blocked_pauses_ = 0;
  SecondThread second_thread_;
};

}  // namespace samewise::conformance
