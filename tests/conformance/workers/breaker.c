/* Negates f32 tensors, and breaks the plugin contract in the way that BREAKER_FAULT names. */
#define _POSIX_C_SOURCE 200809L
#include <fenv.h>
#include <pthread.h>
#include <samewise/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { most = 64 };

typedef struct {
  pthread_t maker;
  int has_first;
  float first[most];
} program;

static const sw_host* host;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int fault(const char* name) {
  const char* chosen = getenv("BREAKER_FAULT");
  return chosen != NULL && strcmp(chosen, name) == 0;
}

static sw_status accept(void* device, const sw_node* node, sw_allow allow) {
  (void)device;
  (void)allow;
  return node->op == SW_OP_NEG ? SW_OK : host->fail(SW_DECLINED, "only neg");
}

static sw_status compile(void* device, const sw_subgraph* subgraph, sw_compiled* out) {
  (void)device;
  (void)subgraph;
  program* made = calloc(1, sizeof *made);
  made->maker = pthread_self();
  out->program = made;
  out->workspace_size = fault("small-workspace") ? sizeof(float) : most * sizeof(float);
  return SW_OK;
}

static void misbehave(const sw_run_args* args, float* x, float* y, int64_t count) {
  static int runs;
  if (fault("write-after")) y[count] = 0;
  if (fault("write-before")) y[-1] = 0;
  if (fault("read-after")) y[0] += 0 * *(volatile float*)&x[count];
  if (fault("change-input")) x[0] = 9;
  if (fault("vary")) y[0] += (float)(++runs % 2);
  if (fault("round-up")) fesetround(FE_UPWARD);
  if (fault("own-thread") && !pthread_equal(((program*)args->program)->maker, pthread_self())) {
    y[0] = 0;
  }
  if (fault("abort") && count == 3) {
    fputs("giving up\n", stderr);
    abort();
  }
  while (fault("hang") && count == 3) sleep(1);
}

static sw_status run(const sw_run_args* args) {
  static float shared[most];
  program* state = args->program;
  float* x = sw_view_origin(args->inputs[0]);
  float* y = sw_view_origin(args->outputs[0]);
  const int64_t count = args->inputs[0]->shape[0];
  float* scratch = fault("share") || fault("share-with-lock") ? shared : args->workspace;
  if (fault("fail")) return host->fail(SW_BACKEND_ERROR, "no luck");
  static int is_spoilt;
  is_spoilt |= fault("sticky-error") && count == 3;
  if (is_spoilt) return host->fail(SW_BACKEND_ERROR, "the device is lost");
  if (fault("keep-input")) {
    if (!state->has_first) memcpy(state->first, x, count * sizeof(float));
    state->has_first = 1;
    x = state->first;
  }
  if (fault("share-with-lock")) pthread_mutex_lock(&lock);
  for (int64_t i = 0; i < count; ++i) {
    scratch[i] = fault("old-workspace") ? 0 * scratch[i] - x[i] : -x[i];
  }
  for (int64_t i = 0; i < (fault("skip-tail") ? count - 1 : count); ++i) {
    y[i] = fault("old-output") ? 0 * y[i] + scratch[i] : scratch[i];
  }
  if (fault("share-with-lock")) pthread_mutex_unlock(&lock);
  misbehave(args, x, y, count);
  return SW_OK;
}

static sw_status count_devices(uint64_t* out_count) {
  if (fault("crash-at-count")) raise(SIGSEGV);
  *out_count = 1;
  return SW_OK;
}

__attribute__((constructor)) static void construct(void) {
  if (fault("abort-in-constructor")) abort();
}

const sw_plugin* sw_plugin_entry(const sw_host* given) {
  static const sw_plugin plugin = {.struct_size = sizeof plugin,
                                   .abi_major = SW_ABI_MAJOR,
                                   .opset = 1,
                                   .name = "breaker",
                                   .version = "7",
                                   .accept = accept,
                                   .run = run,
                                   .count_devices = count_devices,
                                   .compile = compile,
                                   .destroy_program = free};
  if (fault("abort-at-load")) abort();
  if (fault("exit-at-load")) exit(0);
  while (fault("hang-at-load")) sleep(1);
  host = given;
  return &plugin;
}
