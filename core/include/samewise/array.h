/* The array library: functions with NumPy's rules, which add ordinary nodes to a graph. They
 * broadcast, count a negative axis from the end, and give numbers a type. Every op but the control
 * ops has one. A frontend generates its wrappers from this table. Since 1.1. */
#ifndef SAMEWISE_ARRAY_H
#define SAMEWISE_ARRAY_H

#include <samewise/samewise.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A status of sw_graph_call: an index is out of range, or does not fit the array. */
enum { SW_BAD_INDEX = 9 };

/* A further value of "out_of_range": such an index is an error. See `require_range`. */
enum { SW_INDEX_ERROR = 4 };

/* What a parameter takes, and what an argument holds. 1 to 5 are those of sw_attribute_kind. */
typedef uint32_t sw_argument_kind;
enum {
  SW_ARGUMENT_NONE = 0, /* For an optional parameter. */
  SW_ARGUMENT_INT = 1,
  SW_ARGUMENT_FLOAT = 2,
  SW_ARGUMENT_STRING = 3,
  SW_ARGUMENT_INTS = 4, /* The parameter also takes one INT. */
  SW_ARGUMENT_FLOATS = 5,
  SW_ARGUMENT_BOOL = 6,  /* In `int_value`. */
  SW_ARGUMENT_PAIRS = 7, /* In `ints`, all firsts and then all seconds. Also takes INTS or INT. */
  SW_ARGUMENT_VALUE = 8, /* The parameter also takes a number: BOOL, INT, UINT or FLOAT. */
  SW_ARGUMENT_UINT = 9,  /* An argument alone: a number above INT64_MAX, in `int_value`. */
  SW_ARGUMENT_TYPE = 10  /* A parameter alone: it takes an sw_dtype as an INT. */
};

enum {
  SW_PARAMETER_OPTIONAL = 1, /* It takes NONE. */
  SW_PARAMETER_KEYWORD = 2,  /* Where a language has names for arguments, it needs one. */
  SW_PARAMETER_OWN_TYPE = 4, /* A number here does not take the type of the other values. */
  SW_PARAMETER_LIST = 8,     /* It takes as many arguments as the other parameters leave. */
  SW_PARAMETER_SPREAD = 16   /* A list that is best written as that many arguments. */
};

typedef struct sw_parameter_info {
  uint64_t struct_size;
  const char* name;
  sw_argument_kind kind;
  uint32_t flags; /* SW_PARAMETER_ bits. */
  /* What a wrapper passes by default: "None", "True", "False", a number, or the name of a choice
   * or a type. NULL if there is no default. */
  const char* default_text;
  const sw_choice* const* choices;
  uint64_t choice_count;
} sw_parameter_info;

typedef struct sw_function_info {
  uint64_t struct_size;
  const char* name;
  const char* group;
  const char* meaning;
  const sw_parameter_info* const* parameters;
  uint64_t parameter_count;
  uint64_t result_count; /* 0 if it depends on the arguments. */
} sw_function_info;

/* The functions, sorted by name; NULL from the first index past the end. The result is immutable,
 * and lives as long as the process. */
SW_EXPORT const sw_function_info* sw_function_at(uint64_t index);

/* `kind` says which one of the value fields holds it. */
typedef struct sw_argument {
  uint64_t struct_size;
  sw_argument_kind kind;
  uint32_t count; /* The length of `ints` or `floats`. */
  int64_t int_value;
  double float_value;
  const char* string;
  const int64_t* ints;
  const double* floats;
  const sw_value* value;
} sw_argument;

typedef struct sw_call_args {
  uint64_t struct_size;
  const char* function;
  const char* name;                    /* For the nodes; may be NULL. */
  const sw_argument* const* arguments; /* For every parameter, in order. */
  uint64_t argument_count;
  /* A graph cannot fail while it runs. So for SW_INDEX_ERROR on indices that are no constant, the
   * frontend is asked to report `message`, with the index in place of "{}", if a run finds one of
   * the i64 `indices` outside `least` to `most`. If this is NULL, such a call is refused. */
  void (*require_range)(void* user, const sw_value* indices, int64_t least, int64_t most,
                        const char* message);
  void* user;
} sw_call_args;

/* Adds the nodes of one call. The list of results is valid until this thread's next such call.
 * After a failure the graph is as it was. */
SW_EXPORT sw_status sw_graph_call(sw_graph* graph, const sw_call_args* args,
                                  const sw_value* const** out_results, uint64_t* out_count);

#ifdef __cplusplus
}
#endif

#endif
