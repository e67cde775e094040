/* For frontends that rewrite graphs: what a composite is made of, and how an axis passes through a
 * node. The answers come from the op table, so they hold for ops of later releases. Since 1.1. */
#ifndef SAMEWISE_TRANSFORMS_H
#define SAMEWISE_TRANSFORMS_H

#include <samewise/samewise.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A new graph that defines a composite node, custom or not. Its inputs and outputs are like the
 * node's operands and results. Its nodes may be composites themselves. */
SW_EXPORT sw_status sw_node_decompose(const sw_node* node, sw_graph** out_graph);

enum { SW_NO_AXIS = -1 };

typedef uint32_t sw_axis_flow;
enum {
  SW_AXIS_KEPT = 1,     /* Entry i of a result follows from entry i of the operands alone. */
  SW_AXIS_SUMMED = 2,   /* The result is the sum of the results of the entries, */
  SW_AXIS_AVERAGED = 3, /* or their mean. */
  SW_AXIS_MIXED = 4     /* Entries meet in some other way, or the op does not say. */
};

/* Follows a dimension of `length` entries, such as a batch or a sequence, through a node. An axis
 * that carries it has a multiple of that size, with the entries outermost. `operand_axes` has, for
 * each operand, the axis that carries it or SW_NO_AXIS; at least one does. Unless the flow is
 * SW_AXIS_MIXED, this adds the axes of other operands that the node reads entry by entry, and
 * writes one for each result. An operand with no axis is needed whole by every entry. */
SW_EXPORT sw_status sw_node_follow_axis(const sw_node* node, int64_t length, int64_t* operand_axes,
                                        int64_t* out_result_axes, sw_axis_flow* out_flow);

/* Data parallelism. Adds nodes that compute `results` again, shared among the first `ways` devices
 * as by sw_graph_prefer_device, and writes their values. They are equal but for the order of sums.
 *
 * `batch` lists inputs of the graph. The batch is the first axis of batch[0], and of each other one
 * that has its size there. Shares differ by at most one sample. A node that mixes samples runs
 * whole, on the first device. After a failure the graph is as it was. */
SW_EXPORT sw_status sw_graph_split_batch(sw_graph* graph, const sw_value* const* batch,
                                         uint64_t batch_count, const sw_value* const* results,
                                         uint64_t result_count, int64_t ways,
                                         const sw_value** out_results);

#ifdef __cplusplus
}
#endif

#endif
