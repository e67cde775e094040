/* samewise-trial-load PLUGIN: opens the plugin, to show whether a process survives that. It writes
 * one byte before, and one after. See trial_load.cpp. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <samewise/samewise.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int count, char** arguments) {
  const struct rlimit no_core_file = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setenv("SAMEWISE_TRIAL_LOAD", "0", 1);
  /* What the plugin prints must not pass for a report. */
  const int report = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  sw_context* context = NULL;
  if (count != 2 || sw_context_create(&context) != SW_OK || write(report, "<", 1) != 1) _exit(2);
  /* An orderly refusal is met again in the real load, which words it. */
  sw_device* device = NULL;
  if (sw_device_open(context, arguments[1], NULL, 0, &device) == SW_OK) sw_device_release(device);
  sw_context_release(context);
  _exit(write(report, ">", 1) == 1 ? 0 : 2);
}
