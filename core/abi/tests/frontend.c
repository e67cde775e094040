/* A frontend that uses nothing later than ABI 1.0. It prints -round([0.5, 1.5, 2.5]), and who
 * computed each node, with the plugin that it is given in front of the reference. */
#include <samewise/samewise.h>
#include <stdio.h>

#define TRY(call) \
  if ((call) != SW_OK) return fprintf(stderr, "%s: %s\n", #call, sw_last_error()), 1

int main(int count, char** arguments) {
  sw_context* context = NULL;
  sw_device* devices[2];
  TRY(sw_context_create(&context));
  TRY(sw_device_open(context, arguments[count - 1], NULL, 0, &devices[0]));
  TRY(sw_device_open(context, "reference", NULL, 0, &devices[1]));

  const int64_t size = 3;
  sw_graph* graph = NULL;
  const sw_value* x = NULL;
  const sw_node* node = NULL;
  const sw_attribute to_even = {.struct_size = sizeof to_even,
                                .name = "rounding",
                                .kind = SW_ATTRIBUTE_INT,
                                .int_value = SW_ROUND_HALF_TO_EVEN};
  const sw_attribute* attributes = &to_even;
  sw_node_args args = {.struct_size = sizeof args, .op = SW_OP_ROUND, .inputs = &x};
  args.attributes = &attributes;
  args.input_count = args.attribute_count = 1;
  TRY(sw_graph_create(&graph));
  TRY(sw_graph_add_input(graph, "x", SW_F32, &size, 1, &x));
  TRY(sw_graph_add_node(graph, &args, &node));
  args.op = SW_OP_NEG;
  args.inputs = node->outputs;
  args.attribute_count = 0;
  TRY(sw_graph_add_node(graph, &args, &node));
  TRY(sw_graph_add_output(graph, "y", node->outputs[0]));

  const sw_compile_options options = {
      .struct_size = sizeof options, .devices = devices, .device_count = 2};
  const sw_stream_options one_thread = {.struct_size = sizeof one_thread, .threads = 1};
  float elements[] = {0.5F, 1.5F, 2.5F};
  const sw_view view = {
      .struct_size = sizeof view, .dtype = SW_F32, .rank = 1, .shape = &size, .data = elements};
  sw_executable* executable = NULL;
  sw_stream* stream = NULL;
  sw_tensor* tensors[2] = {NULL, NULL};
  TRY(sw_compile(context, graph, &options, &executable));
  TRY(sw_stream_create(&one_thread, &stream));
  TRY(sw_tensor_wrap(&view, NULL, NULL, &tensors[0]));
  TRY(sw_run(executable, stream, &tensors[0], 1, &tensors[1], 1));
  const float* y = sw_view_origin(sw_tensor_view(tensors[1]));
  printf("%g %g %g", y[0], y[1], y[2]);

  sw_placement* placement = NULL;
  const sw_place* const* places = NULL;
  uint64_t place_count = 0;
  TRY(sw_executable_placement(executable, &placement));
  TRY(sw_placement_entries(placement, &places, &place_count));
  for (uint64_t i = 0; i < place_count; ++i) printf(" %s", places[i]->device);
  return 0;
}
