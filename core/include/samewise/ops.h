/* The ids of the ops, and the values of their enumerated attributes.
 *
 * Operands, attributes and meanings are in the op reference (`samewise ops NAME`). No attribute
 * has a default, and no enumerated value is 0, so a zeroed field never passes for a choice.
 * A released op never changes: a changed op is a new op, in a later op set. */
#ifndef SAMEWISE_OPS_H
#define SAMEWISE_OPS_H

#include <stdint.h>

/* Grows with each release that adds an op, an attribute value or a type. */
#define SW_OPSET 2

typedef uint32_t sw_op;
enum {
  /* A composite that a frontend defined. The node's `op_name` and `op_version` identify it. */
  SW_OP_CUSTOM = 1,
  /* What sw_graph_add_body_input adds. It is not in the op table, and reaches no backend. */
  SW_OP_BODY_INPUT = 2,

  /* Arithmetic. */
  SW_OP_ADD = 100,
  SW_OP_SUB = 101,
  SW_OP_MUL = 102,
  SW_OP_DIV = 103,
  SW_OP_REM = 104,
  SW_OP_NEG = 105,
  SW_OP_ABS = 106,
  SW_OP_SIGN = 107,
  SW_OP_SQRT = 108,
  SW_OP_MINIMUM = 109,
  SW_OP_MAXIMUM = 110,
  SW_OP_ROUND = 111,

  /* Logic. */
  SW_OP_COMPARE = 200,
  SW_OP_SELECT = 201,
  SW_OP_AND = 202,
  SW_OP_OR = 203,
  SW_OP_XOR = 204,
  SW_OP_NOT = 205,
  SW_OP_SHIFT_LEFT = 206,
  SW_OP_SHIFT_RIGHT = 207,

  /* Conversion. */
  SW_OP_CAST = 300,
  SW_OP_BITCAST = 301,

  /* Functions. */
  SW_OP_EXP = 400,
  SW_OP_EXPM1 = 401,
  SW_OP_LOG = 402,
  SW_OP_LOG1P = 403,
  SW_OP_POW = 404,
  SW_OP_ERF = 405,
  SW_OP_SIN = 406,
  SW_OP_COS = 407,
  SW_OP_TAN = 408,
  SW_OP_ASIN = 409,
  SW_OP_ACOS = 410,
  SW_OP_ATAN = 411,
  SW_OP_ATAN2 = 412,
  SW_OP_SINH = 413,
  SW_OP_COSH = 414,
  SW_OP_TANH = 415,
  SW_OP_ASINH = 416,
  SW_OP_ACOSH = 417,
  SW_OP_ATANH = 418,

  /* Movement. */
  SW_OP_CONSTANT = 500, /* Never a node: a constant is a value. */
  SW_OP_IOTA = 501,
  SW_OP_RESHAPE = 502,
  SW_OP_TRANSPOSE = 503,
  SW_OP_BROADCAST = 504,
  SW_OP_SLICE = 505,
  SW_OP_UPDATE_SLICE = 506,
  SW_OP_CONCAT = 507,
  SW_OP_PAD = 508,
  SW_OP_GATHER = 509,
  SW_OP_SCATTER = 510,

  /* Reduction. */
  SW_OP_REDUCE = 600,
  SW_OP_ARG_REDUCE = 601,
  SW_OP_CUMULATIVE = 602,
  SW_OP_SORT = 603,

  /* Contraction. */
  SW_OP_MATMUL = 700,
  SW_OP_CONV = 701,
  SW_OP_CONV_TRANSPOSE = 702,
  SW_OP_CONV_WEIGHT_GRAD = 703,

  /* Windows. */
  SW_OP_MAX_POOL = 800,
  SW_OP_AVG_POOL = 801,

  /* Random. */
  SW_OP_RANDOM_BITS = 900,

  /* Control. Core runs these over compiled bodies, so no backend is offered one. */
  SW_OP_COND = 1000,
  SW_OP_WHILE = 1001,
  SW_OP_SCAN = 1002,

  /* Composites: core expands each into the ops above for a backend that declines it. */
  SW_OP_RELU = 2000,
  SW_OP_LEAKY_RELU = 2001,
  SW_OP_CLIP = 2002,
  SW_OP_SIGMOID = 2003,
  SW_OP_SILU = 2004,
  SW_OP_GELU = 2005,
  SW_OP_SOFTPLUS = 2006,
  SW_OP_RSQRT = 2007,
  SW_OP_MEAN = 2008,
  SW_OP_SOFTMAX = 2009,
  SW_OP_LOG_SOFTMAX = 2010,
  SW_OP_LAYER_NORM = 2011,
  SW_OP_RMS_NORM = 2012,
  SW_OP_GROUP_NORM = 2013,
  SW_OP_BATCH_NORM = 2014,
  SW_OP_ATTENTION = 2015,
  SW_OP_RESIZE = 2016,
  SW_OP_TOP_K = 2017,
  SW_OP_QUANTIZE = 2018,
  SW_OP_DEQUANTIZE = 2019,
  SW_OP_UNIFORM = 2020,
  SW_OP_NORMAL = 2021,
  SW_OP_DROPOUT = 2022,
  SW_OP_LSTM = 2023,
  SW_OP_GRU = 2024,
  SW_OP_STOP_GRADIENT = 2025,
  SW_OP_MAX_POOL_GRAD = 2026,
  SW_OP_AVG_POOL_GRAD = 2027,
  SW_OP_BATCH_NORM_GRAD = 2028,

  /* Composites of op set 2. */
  SW_OP_PACKED_MATMUL = 2029,
  SW_OP_CACHE_ATTENTION = 2030
};

/* "rounding" */
enum {
  SW_ROUND_HALF_TO_EVEN = 1,
  SW_ROUND_HALF_AWAY_FROM_ZERO = 2,
  SW_ROUND_HALF_UP = 3,   /* Ties go toward +inf. */
  SW_ROUND_HALF_DOWN = 4, /* Ties go toward -inf. */
  SW_ROUND_FLOOR = 5,
  SW_ROUND_CEIL = 6,
  SW_ROUND_TOWARD_ZERO = 7
};

/* "overflow" */
enum { SW_OVERFLOW_INFINITY = 1, SW_OVERFLOW_SATURATE = 2, SW_OVERFLOW_WRAP = 3 };

/* "division" */
enum { SW_DIVISION_TRUE = 1, SW_DIVISION_TRUNCATE = 2, SW_DIVISION_FLOOR = 3 };

/* "comparison" */
enum {
  SW_COMPARE_EQ = 1,
  SW_COMPARE_NE = 2,
  SW_COMPARE_LT = 3,
  SW_COMPARE_LE = 4,
  SW_COMPARE_GT = 5,
  SW_COMPARE_GE = 6
};

/* "reduction" */
enum {
  SW_REDUCE_SUM = 1,
  SW_REDUCE_PRODUCT = 2,
  SW_REDUCE_MAX = 3,
  SW_REDUCE_MIN = 4,
  SW_REDUCE_REPLACE = 5 /* For scatter alone. */
};

/* "tie" */
enum { SW_TIE_FIRST = 1, SW_TIE_LAST = 2 };

/* "out_of_range" */
enum { SW_INDEX_CLAMP = 1, SW_INDEX_FILL = 2, SW_INDEX_DROP = 3 };

/* "form" */
enum { SW_GELU_ERF = 1, SW_GELU_TANH = 2 };

/* "causal" */
enum { SW_CAUSAL_NONE = 1, SW_CAUSAL_TOP_LEFT = 2, SW_CAUSAL_BOTTOM_RIGHT = 3 };

/* "activations" */
enum { SW_ACTIVATIONS_AS_GIVEN = 1, SW_ACTIVATIONS_INT8 = 2 };

/* "interpolation" */
enum { SW_INTERPOLATE_NEAREST = 1, SW_INTERPOLATE_LINEAR = 2 };

/* "mapping" */
enum {
  SW_MAP_HALF_PIXEL = 1,
  SW_MAP_HALF_PIXEL_SYMMETRIC = 2,
  SW_MAP_PYTORCH_HALF_PIXEL = 3,
  SW_MAP_ALIGN_CORNERS = 4,
  SW_MAP_ASYMMETRIC = 5
};

#endif
