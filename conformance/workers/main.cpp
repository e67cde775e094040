// The worker process of a plugin: samewise-worker BACKEND THREADS ALLOW. See message.hpp.
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>

#include "conformance/workers/contract.hpp"
#include "conformance/workers/message.hpp"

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

void serve(ContractChecker& checker) {
  const SubjectInfo info = checker.info();
  Message().add("ready").add(info.name).add(info.version).add(info.device).send(worker_socket);
  for (Message request; request.receive(worker_socket) == Message::Transfer::done;) {
    Outcome outcome;
    try {
      outcome = checker.run(case_of(request));
    } catch (const std::exception& error) {
      outcome = {Outcome::Status::error, {}, {"", error.what()}};
    }
    message_of(outcome).send(worker_socket);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("This program is started by `samewise conform` and `samewise diff`.\n", stderr);
    return 2;
  }
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  exit_when_abandoned();
  try {
    ContractChecker checker(argv[1], {.threads = static_cast<uint32_t>(std::stoul(argv[2])),
                                      .allow = std::stoull(argv[3])});
    Fence::install_handler();
    serve(checker);
    return 0;
  } catch (const std::exception& error) {
    Message().add("unavailable").add(error.what()).send(worker_socket);
    return 2;
  }
}
