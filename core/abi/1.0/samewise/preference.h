/* Spreading one graph over several devices. An addition to <samewise/samewise.h>. */
#ifndef SAMEWISE_PREFERENCE_H
#define SAMEWISE_PREFERENCE_H

#include <samewise/samewise.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Nodes that are added from now on are offered first to the device at `index` of the list in
 * sw_compile_options, and then to the others in their order. So are the nodes of their gradients.
 * A body's nodes go with the node that has the body. A new graph prefers index 0. An index past
 * the list is an error of sw_compile. Core inserts the copies between devices. */
SW_EXPORT sw_status sw_graph_prefer_device(sw_graph* graph, uint64_t index);

#ifdef __cplusplus
}
#endif

#endif
