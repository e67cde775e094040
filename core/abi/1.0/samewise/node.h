/* Nodes, values and attributes, as frontends and backends both read them.
 *
 * Core makes every sw_node and sw_value, after it has checked them: operands, attributes and
 * shapes always fit the op. Any thread may read them, and nothing changes them, but for
 * what SW_CAN_CONSTANTS says in plugin.h. */
#ifndef SAMEWISE_NODE_H
#define SAMEWISE_NODE_H

#include <samewise/ops.h>
#include <samewise/types.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t sw_attribute_kind;
enum {
  SW_ATTRIBUTE_INT = 1, /* Also an enumerated value, an sw_dtype, or a flag that is 0 or 1. */
  SW_ATTRIBUTE_FLOAT = 2,
  SW_ATTRIBUTE_STRING = 3,
  SW_ATTRIBUTE_INTS = 4,
  SW_ATTRIBUTE_FLOATS = 5
};

/* A named value. `kind` says which one of the value fields holds it. */
typedef struct sw_attribute {
  uint64_t struct_size;
  const char* name;
  sw_attribute_kind kind;
  uint32_t count; /* The length of `ints` or `floats`. */
  int64_t int_value;
  double float_value;
  const char* string;
  const int64_t* ints;
  const double* floats;
} sw_attribute;

/* Immutable elements that live outside any graph, such as a weight. */
typedef struct sw_constant sw_constant;

/* An edge of a graph: a graph input, a constant, or a node's output. Its shape is static. */
typedef struct sw_value {
  uint64_t struct_size;
  uint64_t id; /* Counts from 0, without gaps, within the value's graph or subgraph. */
  sw_dtype dtype;
  uint32_t rank;
  const int64_t* shape;
  sw_constant* constant; /* The elements, if they are known before the run; else NULL. */
} sw_value;

typedef struct sw_node {
  uint64_t struct_size;
  sw_op op;
  uint32_t op_version; /* A custom composite's version; else the op set that brought the op. */
  const char* op_name; /* "softmax", or "vendor.name" for SW_OP_CUSTOM. */
  const char* name;    /* The user's name for the node. It may be empty, or repeat. */
  const sw_value* const* inputs;
  uint64_t input_count;
  const sw_value* const* outputs;
  uint64_t output_count;
  const sw_attribute* const* attributes; /* Every attribute of the op, in the op table's order. */
  uint64_t attribute_count;
} sw_node;

/* The node's attribute of that name, or NULL if its op has none. */
static inline const sw_attribute* sw_node_attribute(const sw_node* node, const char* name) {
  for (uint64_t i = 0; i < node->attribute_count; ++i) {
    if (strcmp(node->attributes[i]->name, name) == 0) {
      return node->attributes[i];
    }
  }
  return NULL;
}

#ifdef __cplusplus
}
#endif

#endif
