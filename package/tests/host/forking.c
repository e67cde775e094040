/* A user's program: forking BACKEND. It multiplies matrices on two threads, and then does so again
 * in a forked child, in that one's child, and in itself. */
#include <samewise/samewise.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { size = 256 };

static void check(sw_status status) {
  if (status != SW_OK) {
    fprintf(stderr, "%s\n", sw_last_error());
    exit(2);
  }
}

static void multiply(const sw_executable* executable, sw_stream* stream, sw_tensor* ones) {
  sw_tensor* product = NULL;
  check(sw_run(executable, stream, &ones, 1, &product, 1));
  const float* elements = sw_view_origin(sw_tensor_view(product));
  printf("%g\n", elements[size * size - 1]);
  fflush(stdout);
  sw_tensor_release(product);
}

int main(int count, char** arguments) {
  const int64_t shape[] = {size, size};
  sw_context* context = NULL;
  sw_device* device = NULL;
  sw_graph* graph = NULL;
  const sw_value* x = NULL;
  check(sw_context_create(&context));
  check(sw_device_open(context, arguments[count - 1], NULL, 0, &device));
  check(sw_graph_create(&graph));
  check(sw_graph_add_input(graph, "x", SW_F32, shape, 2, &x));
  const sw_attribute type = {.struct_size = sizeof type,
                             .name = "result_type",
                             .kind = SW_ATTRIBUTE_INT,
                             .int_value = SW_F32};
  const sw_node_args matmul = {.struct_size = sizeof matmul,
                               .op = SW_OP_MATMUL,
                               .inputs = (const sw_value*[]){x, x},
                               .input_count = 2,
                               .attributes = (const sw_attribute*[]){&type},
                               .attribute_count = 1};
  const sw_node* node = NULL;
  check(sw_graph_add_node(graph, &matmul, &node));
  check(sw_graph_add_output(graph, "y", node->outputs[0]));

  const sw_compile_options options = {
      .struct_size = sizeof options, .devices = &device, .device_count = 1, .max_threads = 2};
  const sw_stream_options two_threads = {.struct_size = sizeof two_threads, .threads = 2};
  sw_executable* executable = NULL;
  sw_stream* stream = NULL;
  sw_tensor* ones = NULL;
  check(sw_compile(context, graph, &options, &executable));
  check(sw_stream_create(&two_threads, &stream));
  check(sw_tensor_create(NULL, SW_F32, shape, 2, &ones));
  float* elements = sw_view_origin(sw_tensor_view(ones));
  for (int i = 0; i < size * size; ++i) elements[i] = 1;

  for (int generation = 0; generation < 2; ++generation) {
    multiply(executable, stream, ones);
    int status = 0;
    if (fork() != 0) {
      if (wait(&status) < 0 || status != 0) return 1;
      break;
    }
    alarm(20); /* Ends a child that hangs. */
  }
  multiply(executable, stream, ones);
  return 0;
}
