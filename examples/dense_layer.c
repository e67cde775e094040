/* Builds and runs relu(x w) from C, through <samewise/samewise.h> alone. */
#include <samewise/samewise.h>
#include <stdio.h>
#include <stdlib.h>

static void check(sw_status status) {
  if (status != SW_OK) {
    fprintf(stderr, "%s\n", sw_last_error());
    exit(2);
  }
}

/* A tensor over our own memory, which outlives it. */
static sw_tensor* matrix(float* elements, int64_t rows, int64_t columns) {
  const int64_t shape[] = {rows, columns};
  const sw_view view = {
      .struct_size = sizeof view, .dtype = SW_F32, .rank = 2, .shape = shape, .data = elements};
  sw_tensor* tensor = NULL;
  check(sw_tensor_wrap(&view, NULL, NULL, &tensor));
  return tensor;
}

static sw_graph* build(sw_constant* weights) {
  sw_graph* graph = NULL;
  const sw_value* operands[2];
  check(sw_graph_create(&graph));
  check(sw_graph_add_input(graph, "x", SW_F32, (const int64_t[]){1, 3}, 2, &operands[0]));
  check(sw_graph_add_constant(graph, weights, &operands[1]));

  /* No attribute has a default. */
  const sw_attribute result_type = {.struct_size = sizeof result_type,
                                    .name = "result_type",
                                    .kind = SW_ATTRIBUTE_INT,
                                    .int_value = SW_F32};
  const sw_node_args matmul = {.struct_size = sizeof matmul,
                               .op = SW_OP_MATMUL,
                               .inputs = operands,
                               .input_count = 2,
                               .attributes = (const sw_attribute*[]){&result_type},
                               .attribute_count = 1};
  const sw_node* node = NULL;
  check(sw_graph_add_node(graph, &matmul, &node));
  const sw_node_args relu = {
      .struct_size = sizeof relu, .op = SW_OP_RELU, .inputs = node->outputs, .input_count = 1};
  check(sw_graph_add_node(graph, &relu, &node));
  check(sw_graph_add_output(graph, "y", node->outputs[0]));
  return graph;
}

int main(void) {
  float w[] = {1, -1, 2, -2, 3, -3};
  float x[] = {1, 2, 3};
  float y[2];
  sw_tensor* weight_tensor = matrix(w, 3, 2);
  sw_tensor* input = matrix(x, 1, 3);
  sw_tensor* output = matrix(y, 1, 2);

  sw_constant* weights = NULL;
  check(sw_constant_create(weight_tensor, &weights));
  sw_graph* graph = build(weights);

  sw_context* context = NULL;
  sw_executable* executable = NULL;
  sw_stream* stream = NULL;
  check(sw_context_create(&context));
  check(sw_compile(context, graph, NULL, &executable));
  check(sw_stream_create(NULL, &stream));
  check(sw_run(executable, stream, &input, 1, &output, 1));
  printf("y = [%g, %g]\n", y[0], y[1]);

  /* Any order will do. */
  sw_context_release(context);
  sw_graph_release(graph);
  sw_constant_release(weights);
  sw_tensor_release(weight_tensor);
  sw_tensor_release(input);
  sw_tensor_release(output);
  sw_executable_release(executable);
  sw_stream_release(stream);
  return 0;
}
