/* The op table: what each op takes, means and promises. Part of <samewise/samewise.h>.
 * All that these functions return is immutable and lives as long as the process. A later
 * release may word the texts otherwise, but tightens no bound. */
#ifndef SAMEWISE_OP_TABLE_H
#define SAMEWISE_OP_TABLE_H

#include <samewise/node.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One value of an enumerated attribute, a flag or a type attribute. */
typedef struct sw_choice {
  uint64_t struct_size;
  const char* name; /* "half_to_even", "true", "f32". */
  int64_t value;
  uint64_t since; /* The op set that brought it. */
} sw_choice;

typedef struct sw_attribute_info {
  uint64_t struct_size;
  const char* name;
  sw_attribute_kind kind;
  uint32_t choice_count; /* 0 unless the attribute takes one of a list. */
  const sw_choice* const* choices;
  const char* meaning;
} sw_attribute_info;

typedef uint32_t sw_accuracy;
enum {
  SW_ACCURACY_EXACT = 1, /* The reference's bits. */
  SW_ACCURACY_ULP = 2,   /* Within a stated distance of the true value. */
  SW_ACCURACY_SUM = 3    /* Within a bound that follows from the terms, in any order. */
};

enum {
  SW_TRAIT_COMPOSITE = 1,      /* It has a decomposition. */
  SW_TRAIT_ELEMENTWISE = 2,    /* Operands and result have one shape; so nothing broadcasts. */
  SW_TRAIT_VIEW = 4,           /* Core can do it by changing strides. */
  SW_TRAIT_ANY_ZERO_SIGN = 8,  /* A zero in the result may have either sign. */
  SW_TRAIT_CONTROL = 16,       /* It has bodies, which core runs. */
  SW_TRAIT_DIFFERENTIABLE = 32 /* sw_graph_add_gradients passes through it. */
};

typedef struct sw_op_info {
  uint64_t struct_size;
  sw_op op;
  uint32_t since; /* The op set that brought it. */
  const char* name;
  const char* group;     /* "arithmetic", "movement", "activation", ... */
  const char* signature; /* Operands and results: "(x, w) -> y". */
  const char* meaning;   /* The definition, with the edge cases that are pinned. */
  const sw_attribute_info* const* attributes;
  uint64_t attribute_count;
  const sw_dtype* dtypes; /* The types of the main operand; of the result if there is none. */
  uint64_t dtype_count;
  uint32_t traits;      /* SW_TRAIT_ bits. */
  sw_accuracy accuracy; /* The loosest class that the op has; see sw_node_accuracy. */
  /* For SW_ACCURACY_ULP, the result for a first operand x lies within
   *   ulps * ULP + tiny_floor * TINY + (input_floor * |x| + constant_floor) * EPS
   * of the true value. ULP is the spacing of the result's type at the true value. TINY (the
   * smallest normal number) and EPS (the spacing at 1) are those of f64 for f64, and else those
   * of f32. In 16-bit types `ulps` is 1. The tiny floor holds only below 2 * tiny_floor * TINY. */
  double ulps;
  double tiny_floor;
  double input_floor;
  double constant_floor;
  /* How many operands a node may have; `max_operands` is UINT64_MAX for any number. Since 1.1. */
  uint64_t min_operands;
  uint64_t max_operands;
} sw_op_info;

/* The ops, in the order of their ids; NULL from the first index past the end. */
SW_EXPORT const sw_op_info* sw_op_at(uint64_t index);
/* NULL if there is no such op. */
SW_EXPORT const sw_op_info* sw_op_by_id(sw_op op);
SW_EXPORT const sw_op_info* sw_op_by_name(const char* name);

/* The class of this very node: a `reduce` is exact for max, and for integers. A custom composite
 * has no class of its own, and gives 0. */
SW_EXPORT sw_accuracy sw_node_accuracy(const sw_node* node);

/* "f32", or NULL for an unknown type. */
SW_EXPORT const char* sw_dtype_name(sw_dtype dtype);
/* 0 for an unknown name. */
SW_EXPORT sw_dtype sw_dtype_by_name(const char* name);

/* Convert literals, for frontends that lack a type such as bf16. Floats round once, half to even,
 * and overflow to infinity. Integers truncate and saturate, and NaN gives 0. */
SW_EXPORT sw_status sw_dtype_encode(sw_dtype dtype, const double* numbers, uint64_t count,
                                    void* out_elements);
SW_EXPORT sw_status sw_dtype_decode(sw_dtype dtype, const void* elements, uint64_t count,
                                    double* out_numbers);

/* A sliding window along one axis, for the two helpers below. */
typedef struct sw_window {
  uint64_t struct_size;
  int64_t input;  /* The size of the axis. */
  int64_t kernel; /* The number of taps. */
  int64_t stride;
  int64_t dilation;
  int64_t pad_low;
  int64_t pad_high;
  int64_t overhang;
} sw_window;

/* Sets the pads so that the output has ceil(input / stride) elements. An odd element of padding
 * goes to the high side if `extra_high` is not 0, and else to the low side. */
SW_EXPORT sw_status sw_window_pad_same(sw_window* window, uint32_t extra_high);
/* Sets `overhang` for a pool's ceil mode, in which no added window starts past the input. */
SW_EXPORT sw_status sw_window_ceil_mode(sw_window* window);

#ifdef __cplusplus
}
#endif

#endif
