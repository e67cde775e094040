/* The backend "@NAME@": a few ops on f32. Core offers it one node at a time, on dense tensors in
 * host memory, and has already checked their shapes and attributes. */
#include <samewise/plugin.h>

static const sw_host* host;

/* Accept only what you compute with the op's exact meaning, which `samewise ops NAME` gives. */
static sw_status accept(void* device, const sw_node* node, sw_allow allow) {
  (void)device;
  (void)allow;
  switch (node->op) {
    case SW_OP_ADD:
    case SW_OP_MUL:
    case SW_OP_RELU:
    case SW_OP_MATMUL: break;
    default: return host->fail(SW_DECLINED, "it does not have this op");
  }
  return node->inputs[0]->dtype == SW_F32 ? SW_OK : host->fail(SW_DECLINED, "it only has f32");
}

/* [..., M, K] times [..., K, N]. Any size may be 0. */
static void matmul(const sw_view* left, const sw_view* right, const sw_view* result) {
  const float* a = sw_view_origin(left);
  const float* b = sw_view_origin(right);
  float* y = sw_view_origin(result);
  const int64_t m = left->shape[left->rank - 2];
  const int64_t k = left->shape[left->rank - 1];
  const int64_t n = right->shape[right->rank - 1];
  const int64_t rows = sw_element_count(left->shape, left->rank - 1);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t j = 0; j < n; ++j) y[row * n + j] = 0; /* An output holds garbage on entry. */
    for (int64_t i = 0; i < k; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        y[row * n + j] += a[row * k + i] * b[(row / m * k + i) * n + j];
      }
    }
  }
}

/* Many threads may be in here at once. */
static sw_status run(const sw_run_args* args) {
  const sw_node* node = args->subgraph->nodes[0];
  const float* a = sw_view_origin(args->inputs[0]);
  const float* b = node->input_count > 1 ? sw_view_origin(args->inputs[1]) : NULL;
  float* y = sw_view_origin(args->outputs[0]);
  const int64_t count = sw_element_count(args->outputs[0]->shape, args->outputs[0]->rank);
  switch (node->op) {
    case SW_OP_ADD:
      for (int64_t i = 0; i < count; ++i) y[i] = a[i] + b[i];
      break;
    case SW_OP_MUL:
      for (int64_t i = 0; i < count; ++i) y[i] = a[i] * b[i];
      break;
    case SW_OP_RELU: /* Written this way round, a NaN passes. */
      for (int64_t i = 0; i < count; ++i) y[i] = a[i] < 0 ? 0 : a[i];
      break;
    case SW_OP_MATMUL: matmul(args->inputs[0], args->inputs[1], args->outputs[0]); break;
  }
  return SW_OK;
}

const sw_plugin* sw_plugin_entry(const sw_host* given_host) {
  static const sw_plugin plugin = {
      .struct_size = sizeof(sw_plugin),
      .abi_major = SW_ABI_MAJOR,
      .abi_minor = SW_ABI_MINOR,
      .opset = 1,     /* The op set that this code was written for. */
      .priority = 10, /* Above the reference, and below the tuned backends. */
      .name = "@NAME@",
      .version = "0.1.0",
      .accept = accept,
      .run = run,
  };
  host = given_host;
  return &plugin;
}
