// The worker process of a plugin: samewise-worker BACKEND THREADS ALLOW. See message.hpp.
// With BACKEND alone, it only describes the plugin, for listing.cpp.
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "conformance/subjects/workers/interposer.hpp"
#include "conformance/subjects/workers/message.hpp"

namespace {

using namespace samewise::conformance;

// A plugin that hangs would otherwise outlive a suite that was killed.
void exit_when_abandoned() {
  std::thread([] {
    pollfd suite{worker_socket, 0, 0};
    while (poll(&suite, 1, -1) <= 0) {
    }
    sleep(3);
    _exit(1);
  }).detach();
}

void serve(Subject& checker) {
  const SubjectInfo& info = checker.info();
  Message().add("ready").add(info.name).add(info.version).add(info.device).send(worker_socket);
  for (Message request; request.receive(worker_socket) == Message::Transfer::done;) {
    Outcome outcome;
    try {
      outcome = checker.run(case_of(request));
    } catch (const std::exception& error) {
      outcome = {Outcome::Status::error, {}, {.message = error.what()}};
    }
    message_of(outcome).send(worker_socket);
  }
}

void describe(const std::string& backend) {
  Message greeting;
  try {
    const samewise::Context context;
    const samewise::Device first = context.open(backend);
    const sw_backend_info& info = *first.info().backend;
    greeting.add("ready").add(info.name).add(info.version).add("").add(info.path);
    greeting.add(samewise::Ints{info.priority}).add("").add(first.info().description);
    const size_t colon = backend.rfind(':');
    const bool names_device =
        colon != backend.npos && backend.find_first_not_of("0123456789", colon + 1) == backend.npos;
    for (uint64_t i = 1; i < info.device_count && !names_device; ++i) {
      greeting.add(context.open(backend + ":" + std::to_string(i)).info().description);
    }
  } catch (const samewise::Error& error) {
    greeting = {};
    greeting.add("ready").add(backend).add("").add("").add("");
    greeting.add(samewise::Ints{0}).add(error.message());
  }
  greeting.send(worker_socket);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 4) {
    std::fputs("This program is started by `samewise conform` and `samewise diff`.\n", stderr);
    return 2;
  }
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  setenv("SAMEWISE_TRIAL_LOAD", "0", 1);  // This process is there to take a crash.
  exit_when_abandoned();
  try {
    if (argc == 2) {
      describe(argv[1]);
      return 0;
    }
    const auto checker = open_checked_plugin(
        argv[1],
        {.threads = static_cast<uint32_t>(std::stoul(argv[2])), .allow = std::stoull(argv[3])});
    GuardedBuffer::install_handler();
    serve(*checker);
    return 0;
  } catch (const samewise::Error& error) {
    Message().add("failed").add(error.what()).send(worker_socket);
  } catch (const std::exception& error) {
    Message().add("unavailable").add(error.what()).send(worker_socket);
  }
  return 2;
}
