#include "conformance/subjects/workers/worker.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "conformance/driver/interruption.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

// A plugin has no Python to start, so its hang need not be waited for as long as a runner's.
constexpr double plugin_start_seconds = 30;
// A case gets the time to move its data at this rate, on top of the timeout.
constexpr double slowest_bytes_per_second = 2e7;

Message::Deadline seconds_from_now(double seconds) {
  const std::chrono::duration<double> wait(std::min(seconds, 1e8));
  return steady_clock::now() + std::chrono::duration_cast<steady_clock::duration>(wait);
}

// Above the descriptors that the child's are moved to, so that no move overwrites another.
int moved_high(int descriptor) {
  if (descriptor < 0) return descriptor;
  const int high = fcntl(descriptor, F_DUPFD_CLOEXEC, worker_socket + 1);
  close(descriptor);
  return high;
}

std::vector<char*> c_strings(std::vector<std::string>& texts) {
  std::vector<char*> list;
  for (std::string& text : texts) list.push_back(text.data());
  return list;
}

// Gives 0, or an error number.
int spawn_worker(pid_t& process, std::vector<std::string> command,
                 std::vector<std::string> overrides, int socket, int log) {
  std::vector<char*> arguments = c_strings(command);
  arguments.push_back(nullptr);
  std::vector<char*> environment = c_strings(overrides);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view key(*entry, std::strcspn(*entry, "=") + 1);
    const auto sets_key = [&](const std::string& own) { return own.starts_with(key); };
    if (std::none_of(overrides.begin(), overrides.end(), sets_key)) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // With SAMEWISE_LOG set, the user wants to see what the subject prints.
  if (std::getenv("SAMEWISE_LOG") == nullptr) {
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
  }
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, worker_socket);
  // Ctrl-C goes to the whole process group, and a worker that died of it would count as a crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&process, arguments[0], &actions, &attributes, arguments.data(),
                                 environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

std::string ending_text(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  switch (WTERMSIG(status)) {
    case SIGFPE: return "died of SIGFPE (an arithmetic fault, such as an integer division)";
    case SIGSEGV: return "died of SIGSEGV (a bad memory access)";
    case SIGABRT: return "died of SIGABRT (it aborted)";
    case SIGKILL: return "was killed, perhaps for want of memory";
    default:
      return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
}

class PluginWorker final : public Subject {
 public:
  PluginWorker(const std::string& backend, const SubjectOptions& options)
      : worker_(backend,
                {worker_file("samewise-worker"), backend, std::to_string(options.threads),
                 std::to_string(options.allow)},
                options.timeout_seconds,
                // The suite and its worker take turns on the cores, so neither may spin for long.
                {"GOMP_SPINCOUNT=2000"}, plugin_start_seconds) {
    info_ = worker_.info();
  }

  Outcome run(const Case& c) override {
    Outcome outcome = worker_.ask(message_of(c));
    // A device's error may be sticky: after a bad access, CUDA fails every call of the process.
    if (outcome.status == Outcome::Status::error) worker_.discard();
    return outcome;
  }

 private:
  Worker worker_;
};

}  // namespace

Worker::Worker(std::string argument, std::vector<std::string> command, double timeout_seconds,
               std::vector<std::string> environment, double least_start_seconds)
    : info_{.argument = std::move(argument)},
      command_(std::move(command)),
      environment_(std::move(environment)),
      timeout_seconds_(timeout_seconds),
      start_seconds_(std::max(timeout_seconds, least_start_seconds)) {
  try {
    start();
  } catch (...) {
    stop(milliseconds(0));
    throw;
  }
}

// A worker that ends by itself gets to write its sanitizer or coverage report.
Worker::~Worker() { stop(milliseconds(2000)); }

void Worker::start() {
  const auto unavailable = [&](const std::string& why) {
    return Error(SW_UNAVAILABLE,
                 fmt::format("backend \"{}\" is unavailable: {}", info_.argument, why));
  };
  int ends[2] = {-1, -1};
  log_ = moved_high(memfd_create("samewise-worker-log", MFD_CLOEXEC));
  if (log_ < 0 || fcntl(log_, F_SETFL, O_APPEND) != 0 ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw unavailable(fmt::format("no channel to a worker: {}", std::strerror(errno)));
  }
  const int buffer_size = 4 << 20;
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &buffer_size, sizeof(int));
  socket_ = ends[0];
  const int far_end = moved_high(ends[1]);
  const int error = spawn_worker(process_, command_, environment_, far_end, log_);
  close(far_end);
  if (error != 0) {
    process_ = 0;
    throw unavailable(fmt::format("cannot start {}: {}", command_[0], std::strerror(error)));
  }

  Message greeting;
  const Message::Transfer state = greeting.receive(socket_, seconds_from_now(start_seconds_));
  if (state == Message::Transfer::late) {
    throw unavailable(fmt::format("it did not start within {} s", start_seconds_));
  }
  if (state != Message::Transfer::done) {
    throw unavailable("while starting, " + cause_text(stop(milliseconds(2000))));
  }
  const std::string status = greeting.take_text();
  if (status == "failed") throw Error(SW_UNAVAILABLE, greeting.take_text());
  if (status != "ready") throw unavailable(greeting.take_text());
  info_.name = greeting.take_text();
  info_.version = greeting.take_text();
  info_.device = greeting.take_text();
  greeting_ = std::move(greeting);
}

std::string Worker::last_output() const {
  constexpr off_t most = 300;
  const off_t size = lseek(log_, 0, SEEK_END);
  std::string tail(std::clamp<off_t>(size, 0, most), '\0');
  if (pread(log_, tail.data(), tail.size(), size - std::ssize(tail)) <= 0) return "";
  tail.erase(tail.find_last_not_of(" \r\n") + 1);
  return tail.substr(tail.rfind('\n') + 1);
}

Cause Worker::stop(milliseconds timeout) {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
  Cause ending;
  if (const pid_t process = std::exchange(process_, 0); process != 0) {
    int status = 0;
    const auto deadline = steady_clock::now() + timeout;
    while (waitpid(process, &status, WNOHANG) == 0) {
      if (steady_clock::now() >= deadline || is_interrupted()) kill(process, SIGKILL);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    // LLVM's OpenMP leaves this behind if it is killed. An empty one gives SIGBUS to the next
    // process with that id, which would count as a crash of its backend.
    unlink(fmt::format("/dev/shm/__KMP_REGISTERED_LIB_{}_{}", process, getuid()).c_str());
    ending = {"/crash", {ending_text(status)}, last_output()};
    if (!ending.message.empty()) ending.entry = "/crash-with-output";
  }
  if (log_ >= 0) close(std::exchange(log_, -1));
  return ending;
}

Outcome Worker::ask(const Message& request) {
  using Status = Outcome::Status;
  using Transfer = Message::Transfer;
  Message reply;
  try {
    if (process_ == 0) start();
    // So that a crash is reported with what this case printed, and the log stays small.
    if (ftruncate(log_, 0) != 0) throw Error(SW_IO_ERROR, "cannot clear the worker's log");
    const auto deadline = seconds_from_now(timeout_seconds_ + static_cast<double>(request.bytes()) /
                                                                  slowest_bytes_per_second);
    Transfer state = request.send(socket_, deadline);
    if (state == Transfer::done) state = reply.receive(socket_, deadline);
    if (state == Transfer::late) {
      stop(milliseconds(0));
      return {Status::hang, {}, {"/hang", {fmt::to_string(timeout_seconds_)}}};
    }
    if (state == Transfer::closed) {
      Cause ending = stop(milliseconds(2000));
      stop_if_interrupted();
      return {Status::crash, {}, std::move(ending)};
    }
    if (state == Transfer::garbled) throw Error(SW_IO_ERROR, "its worker's reply was garbled");
    Outcome outcome = outcome_of(reply);
    // It may have damaged its own memory.
    if (outcome.status == Status::broke_contract || outcome.status == Status::crash)
      stop(milliseconds(0));
    return outcome;
  } catch (const Error& error) {
    stop(milliseconds(0));
    return {Status::error, {}, {.message = error.what()}};
  }
}

std::string worker_file(std::string_view name) {
  // The version's text lies in libsamewise, whereas a function's address may be a stub of ours.
  Dl_info library{};
  const std::string path = dladdr(sw_version(), &library) != 0 ? library.dli_fname : "";
  return fmt::format("{}samewise/{}", path.substr(0, path.rfind('/') + 1), name);
}

std::unique_ptr<Subject> open_plugin_worker(const std::string& backend,
                                            const SubjectOptions& options) {
  return std::make_unique<PluginWorker>(backend, options);
}

}  // namespace samewise::conformance
