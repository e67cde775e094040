// A subject's process, which may crash or hang without harm to the suite.
#pragma once

#include <sys/types.h>

#include "conformance/subjects/workers/message.hpp"

namespace samewise::conformance {

class Worker {
 public:
  // Starts the command, whose first word is looked up on the PATH, and waits until it is ready.
  // Throws SW_UNAVAILABLE with the reason if it is not. `argument` is the entry of --backends.
  // Entries of `environment` are "NAME=value", and override the process's own.
  // Loading a runtime can take far longer than any one case, so the start has a time of its own.
  Worker(std::string argument, std::vector<std::string> command, double timeout_seconds,
         std::vector<std::string> environment = {}, double least_start_seconds = 120);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // As the worker announced itself. `is_runner` is false.
  const SubjectInfo& info() const { return info_; }
  // Any further fields of that announcement.
  Message& greeting() { return greeting_; }

  // A worker that died, hung or broke its contract is replaced at the next call.
  Outcome ask(const Message& request);
  // Has the next call start a new process.
  void discard() { stop(std::chrono::milliseconds(0)); }

 private:
  void start();
  // Ends the process, and says how it ended.
  Cause stop(std::chrono::milliseconds timeout);
  std::string last_output() const;

  SubjectInfo info_;
  std::vector<std::string> command_;
  std::vector<std::string> environment_;
  double timeout_seconds_;
  double start_seconds_;
  Message greeting_;
  pid_t process_ = 0;
  int socket_ = -1;
  int log_ = -1;  // What the process prints.
};

// A file in the folder "samewise" beside libsamewise, where the workers' programs are.
std::string worker_file(std::string_view name);

// A plugin, by name or path, in a worker that also checks the plugin contract.
std::unique_ptr<Subject> open_plugin_worker(const std::string& backend,
                                            const SubjectOptions& options);

}  // namespace samewise::conformance
