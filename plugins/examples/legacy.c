/* A whole backend in plain C, with one fault on purpose: asked to round ties to even, it calls C's
 * round(), which takes them away from zero. `samewise conform --backends legacy` catches it. */
#include <math.h>
#include <samewise/plugin.h>

static const sw_host* host;

static int64_t rounding_of(const sw_node* node) {
  return sw_node_attribute(node, "rounding")->int_value;
}

static sw_status accept(void* device, const sw_node* node, sw_allow allow) {
  (void)device;
  (void)allow;
  if (node->op != SW_OP_ROUND && node->op != SW_OP_ADD && node->op != SW_OP_MUL) {
    return host->fail(SW_DECLINED, "it only has round, add and mul");
  }
  if (node->inputs[0]->dtype != SW_F32 && node->inputs[0]->dtype != SW_F64) {
    return host->fail(SW_DECLINED, "it only has f32 and f64");
  }
  if (node->op == SW_OP_ROUND &&
      (rounding_of(node) == SW_ROUND_HALF_UP || rounding_of(node) == SW_ROUND_HALF_DOWN)) {
    return host->fail(SW_DECLINED, "it cannot round ties up or down");
  }
  return SW_OK;
}

static double rounded(double x, int64_t rounding) {
  switch (rounding) {
    case SW_ROUND_FLOOR: return floor(x);
    case SW_ROUND_CEIL: return ceil(x);
    case SW_ROUND_TOWARD_ZERO: return trunc(x);
    default: return round(x); /* The fault: half_to_even needs nearbyint(). */
  }
}

static double load(const sw_view* view, int64_t i) {
  const void* data = sw_view_origin(view);
  return view->dtype == SW_F32 ? ((const float*)data)[i] : ((const double*)data)[i];
}

/* A sum or product of two floats that is computed in double still rounds to the right float. */
static void store(const sw_view* view, int64_t i, double value) {
  if (view->dtype == SW_F32) {
    ((float*)sw_view_origin(view))[i] = (float)value;
  } else {
    ((double*)sw_view_origin(view))[i] = value;
  }
}

static sw_status run(const sw_run_args* args) {
  const sw_node* node = args->subgraph->nodes[0];
  const sw_view* y = args->outputs[0];
  const int64_t count = sw_element_count(y->shape, y->rank);
  const int64_t rounding = node->op == SW_OP_ROUND ? rounding_of(node) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const double a = load(args->inputs[0], i);
    switch (node->op) {
      case SW_OP_ADD: store(y, i, a + load(args->inputs[1], i)); break;
      case SW_OP_MUL: store(y, i, a * load(args->inputs[1], i)); break;
      default: store(y, i, rounded(a, rounding));
    }
  }
  return SW_OK;
}

const sw_plugin* sw_plugin_entry(const sw_host* given_host) {
  static const sw_plugin plugin = {
      .struct_size = sizeof(sw_plugin),
      .abi_major = SW_ABI_MAJOR,
      .abi_minor = SW_ABI_MINOR,
      .opset = 1,
      .priority = 0,
      .name = "legacy",
      .version = "1.0",
      .accept = accept,
      .run = run,
  };
  host = given_host;
  return &plugin;
}
