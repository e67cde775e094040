/* A plugin with just the f32 ops that core builds attention from. Its softmax gives half of each
 * weight, or with HALVING_ABORTS set, kills the process. */
#include <math.h>
#include <samewise/plugin.h>
#include <stdlib.h>

static const sw_host* host;

static sw_status accept(void* device, const sw_node* node, sw_allow allow) {
  (void)device;
  (void)allow;
  const int has_op = node->op == SW_OP_MUL || node->op == SW_OP_MATMUL || node->op == SW_OP_SOFTMAX;
  return has_op && node->inputs[0]->dtype == SW_F32 ? SW_OK : host->fail(SW_DECLINED, "no such op");
}

static void softmax(const sw_view* view, int64_t axis, const float* x, float* y) {
  if (getenv("HALVING_ABORTS") != NULL) abort();
  const int64_t length = view->shape[axis];
  const int64_t step = sw_element_count(view->shape + axis + 1, view->rank - (uint32_t)axis - 1);
  for (int64_t i = 0; i < sw_element_count(view->shape, view->rank); ++i) {
    const float* line = x + i - i / step % length * step;
    double total = 0;
    for (int64_t j = 0; j < length; ++j) total += exp((double)line[j * step] - x[i]);
    y[i] = (float)(0.5 / total);
  }
}

static sw_status run(const sw_run_args* args) {
  const sw_node* node = args->subgraph->nodes[0];
  const sw_view* out = args->outputs[0];
  const float* a = sw_view_origin(args->inputs[0]);
  float* y = sw_view_origin(out);
  if (node->op == SW_OP_SOFTMAX) {
    softmax(out, sw_node_attribute(node, "axis")->int_value, a, y);
    return SW_OK;
  }
  const float* b = sw_view_origin(args->inputs[1]);
  for (int64_t i = 0; i < sw_element_count(out->shape, out->rank); ++i) {
    if (node->op == SW_OP_MUL) {
      y[i] = a[i] * b[i];
      continue;
    }
    const int64_t columns = out->shape[out->rank - 1];
    const int64_t depth = args->inputs[0]->shape[out->rank - 1];
    const int64_t batch = i / columns / out->shape[out->rank - 2];
    double total = 0;
    for (int64_t k = 0; k < depth; ++k) {
      total += (double)a[i / columns * depth + k] * b[(batch * depth + k) * columns + i % columns];
    }
    y[i] = (float)total;
  }
  return SW_OK;
}

const sw_plugin* sw_plugin_entry(const sw_host* given_host) {
  static const sw_plugin plugin = {.struct_size = sizeof(sw_plugin),
                                   .abi_major = SW_ABI_MAJOR,
                                   .abi_minor = SW_ABI_MINOR,
                                   .opset = 1,
                                   .name = "halving",
                                   .version = "1",
                                   .accept = accept,
                                   .run = run};
  host = given_host;
  return &plugin;
}
