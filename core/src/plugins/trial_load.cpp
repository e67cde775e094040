// Loading a plugin in another process first, so that one that crashes there is only unavailable.

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>

#include "base/error.hpp"
#include "plugins/backend.hpp"

namespace samewise::core {
namespace {

bool needs_trial(const std::string& path, const std::string& own_folder) {
  const char* setting = std::getenv("SAMEWISE_TRIAL_LOAD");
  if (setting != nullptr && std::string_view(setting) == "0") return false;
  const std::string file = path.substr(path.rfind('/') + 1);
  const bool is_shipped =
      path == own_folder + file &&
      std::string_view("/" SAMEWISE_SHIPPED_PLUGINS "/").find("/" + file + "/") != file.npos;
  if (is_shipped) return false;
  void* loaded = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (loaded != nullptr) dlclose(loaded);
  return loaded == nullptr;
}

// The program of trial_load_main.c, with its standard output on `report`. Gives -1 on failure.
pid_t start_trial(const std::string& program, const std::string& path, int report) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, report, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // In a process group of its own, so that the user's Ctrl-C does not look like a crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const std::array<const char*, 3> arguments = {program.c_str(), path.c_str(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &files, &attributes,
                                const_cast<char* const*>(arguments.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error == 0 ? child : -1;
}

enum class TrialResult : uint8_t { inconclusive, survived, died, hung };

// The child writes one byte before it loads the plugin, and one after.
TrialResult await_trial(int report, int seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::seconds(seconds);
  for (int marks = 0; marks < 2;) {
    if (seconds > 0 && Clock::now() > deadline) {
      return marks == 0 ? TrialResult::inconclusive : TrialResult::hung;
    }
    pollfd waiting{report, POLLIN, 0};
    if (poll(&waiting, 1, 100) <= 0) continue;
    char mark = 0;
    if (read(report, &mark, 1) != 1) {
      return marks == 0 ? TrialResult::inconclusive : TrialResult::died;
    }
    ++marks;
  }
  return TrialResult::survived;
}

std::string how_it_ended(int status) {
  if (!WIFSIGNALED(status)) return "it ended the process";
  switch (WTERMSIG(status)) {
    case SIGABRT: return "it crashed with SIGABRT";
    case SIGBUS: return "it crashed with SIGBUS";
    case SIGFPE: return "it crashed with SIGFPE";
    case SIGILL: return "it crashed with SIGILL";
    case SIGSEGV: return "it crashed with SIGSEGV";
    default: return join("it was ended by signal ", WTERMSIG(status));
  }
}

}  // namespace

std::string trial_load_failure(const std::string& path, int seconds) {
  const std::string own_folder = library_folder() + "/samewise/";
  const std::string program = own_folder + "samewise-trial-load";
  std::array<int, 2> ends{};
  if (!needs_trial(path, own_folder) || pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const pid_t child = start_trial(program, path, ends[1]);
  close(ends[1]);
  // Where no process can be started, the plugin is loaded without a trial.
  const TrialResult result = child > 0 ? await_trial(ends[0], seconds) : TrialResult::inconclusive;
  close(ends[0]);
  if (child <= 0) return {};
  int status = 0;
  if (waitpid(child, &status, WNOHANG) == 0) {
    kill(child, SIGKILL);  // One that is already dying keeps its status.
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
  }
  if (result == TrialResult::hung) {
    return join("it did not load within ", seconds, " s; name it to wait longer, or remove ", path);
  }
  if (result != TrialResult::died) return {};
  return join(how_it_ended(status), " as it loaded; repair or remove ", path);
}

}  // namespace samewise::core
