/* A backend of one op that uses nothing later than ABI 1.0. The tests build it against frozen,
 * current and grown headers, and with each of these macros. */
#include <samewise/plugin.h>
#include <stdlib.h>

#ifndef MAJOR
#define MAJOR SW_ABI_MAJOR
#endif

static const sw_host* host;

static sw_status accept(void* device, const sw_node* node, sw_allow allow) {
  (void)device;
  (void)allow;
#ifdef NEEDS_HELPER
  extern int helper_function(void);
  if (helper_function() != 0) return SW_BACKEND_ERROR;
#endif
  if (node->op == SW_OP_NEG && node->inputs[0]->dtype == SW_F32) return SW_OK;
  return host->fail(SW_DECLINED, "it only has neg in f32");
}

static void negate(void* user, int64_t begin, int64_t end, uint32_t worker) {
  const sw_run_args* args = user;
  const float* x = sw_view_origin(args->inputs[0]);
  float* y = sw_view_origin(args->outputs[0]);
  (void)worker;
  for (int64_t i = begin; i < end; ++i) y[i] = -x[i];
}

static sw_status run(const sw_run_args* args) {
  const int64_t count = sw_element_count(args->outputs[0]->shape, args->outputs[0]->rank);
  host->parallel_for(args->threads, count, 1024, negate, (void*)args);
  return SW_OK;
}

const sw_plugin* sw_plugin_entry(const sw_host* given_host) {
  static sw_plugin table;
  host = given_host;
  if (table.struct_size != 0) return &table;
  table = (sw_plugin){.struct_size = sizeof table,
                      .abi_major = MAJOR,
                      .abi_minor = SW_ABI_MINOR,
                      .opset = SW_OPSET,
                      .name = "negator",
                      .version = "1.0",
                      .accept = accept,
                      .run = run};
#ifdef SHORT /* The table ends after `run`, and what lies behind it must not be read. */
  table.struct_size = offsetof(sw_plugin, compile);
  memset((char*)&table + table.struct_size, 0xFF, sizeof table - table.struct_size);
#endif
#ifdef GROWN /* It has entries and capabilities that this core does not know. */
  memset(table.later, 0xFF, sizeof table.later);
  table.capabilities = 1ULL << 40U;
#endif
#ifdef NO_RUN
  table.run = NULL;
#endif
  return &table;
}
