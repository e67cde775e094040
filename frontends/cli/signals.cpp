#include "signals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace samewise::cli {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<std::time_t> caught_at = 0;

void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// A second signal ends the process, unless it follows at once: `timeout` sends each twice.
void catch_signal(int signal) {
  const std::time_t now = std::time(nullptr);
  if (caught_signal == 0) {
    caught_at = now;
    caught_signal = signal;
  } else if (now - caught_at >= 2) {
    die_of(signal);
  }
}

}  // namespace

void prepare_process() {
  std::signal(SIGXFSZ, SIG_IGN);
  // Else the next file or socket would get the closed stream's number, and all that is printed.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void catch_interruptions() {
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, catch_signal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

void stop_catching_interruptions() {
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, SIG_DFL) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

bool was_interrupted() { return caught_signal != 0; }

void die_of_interruption() { die_of(caught_signal); }

}  // namespace samewise::cli
