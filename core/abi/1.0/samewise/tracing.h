/* Control ops whose bodies are built in the graph itself, so that they may use any of its values.
 *
 * A frontend notes the graph's node count, makes a parameter for each of the body's inputs, and
 * lets the user's code add nodes. sw_graph_add_traced then copies those into a body. */
#ifndef SAMEWISE_TRACING_H
#define SAMEWISE_TRACING_H

#include <samewise/samewise.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A value that stands for an input of a body. It is the result of a SW_OP_CONSTANT node, and has
 * no elements: a graph does not compile if an output depends on it other than through a body. */
SW_EXPORT sw_status sw_graph_add_parameter(sw_graph* graph, sw_dtype dtype, const int64_t* shape,
                                           uint32_t rank, const sw_value** out_value);

typedef struct sw_trace {
  uint64_t struct_size;
  uint64_t first_node; /* The graph's node count from before the body and its parameters. */
  const sw_value* const* parameters; /* The body's inputs, each listed once. */
  uint64_t parameter_count;
  const sw_value* const* results; /* The body's outputs. */
  uint64_t result_count;
} sw_trace;

/* As sw_graph_add_node for a control op, with traces in place of `args->bodies`. The other values
 * that the bodies use become further operands. Work that is the same at each trip of a loop is
 * done once, before it. The traced nodes stay in the graph, where no output needs them. */
SW_EXPORT sw_status sw_graph_add_traced(sw_graph* graph, const sw_node_args* args,
                                        const sw_trace* const* traces, uint64_t trace_count,
                                        const sw_node** out_node);

#ifdef __cplusplus
}
#endif

#endif
