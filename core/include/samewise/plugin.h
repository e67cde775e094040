/* The interface between core and a backend.
 *
 * A backend is a shared library that exports one function, sw_plugin_entry, and does not link
 * libsamewise. The simplest one fills in `accept` and `run`, and gets one node at a time on dense
 * host tensors. Capabilities ask for more.
 *
 * A call that fails returns `host->fail(status, "why")`. No exception or longjmp may leave a
 * call. Every call is entered in the default floating-point mode (round to nearest, subnormals
 * kept), and leaves it so. Unless a declaration says otherwise, a call may come from any thread,
 * and from many at once. */
#ifndef SAMEWISE_PLUGIN_H
#define SAMEWISE_PLUGIN_H

#include <samewise/op_table.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SW_LOG_WARNING = 1, SW_LOG_INFO = 2, SW_LOG_DEBUG = 3 };

/* Does the items [begin, end). `worker` is below the thread count, and no two tasks that run at
 * the same time share it, so it can index scratch memory. */
typedef void (*sw_task)(void* user, int64_t begin, int64_t end, uint32_t worker);

/* What core offers to a backend. The table lives as long as the process. */
typedef struct sw_host {
  uint64_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;

  /* Keeps a copy of `text` as the reason for the current call's failure, and returns `status`.
   * Call it on the thread that core called. */
  sw_status (*fail)(sw_status status, const char* text);

  /* Writes a line to stderr if the environment's SAMEWISE_LOG (default 1) is at least `level`. */
  void (*log)(uint32_t level, const char* text);

  /* Splits [0, count) into at most `threads` even ranges of at least `grain` items, runs `task`
   * on each, and returns when all are done. It uses the process's OpenMP pool, so it does not
   * fight with oneDNN or OpenBLAS. Tasks run in the default floating-point mode, and must not call
   * `fail`. Called from within a task, it runs the ranges one after the other. */
  void (*parallel_for)(uint64_t threads, int64_t count, int64_t grain, sw_task task, void* user);

  /* Equal ids mean equal types, shapes and elements, for the life of the process. Key packed
   * copies of a weight on it, so that programs share them. */
  uint64_t (*constant_id)(const sw_constant* constant);

  /* Gives the elements: dense, row-major, in host memory, aligned to their size, read-only. They
   * and the handle stay valid until the matching `constant_release`, which may come after
   * `compile` and from any thread. Do not acquire in `accept`: the node may go elsewhere. */
  sw_status (*constant_acquire)(sw_constant* constant, const void** out_data);

  /* Release a weight as soon as it is packed: core then drops its pages. */
  void (*constant_release)(sw_constant* constant);

  /* sw_op_by_id, which a backend cannot link: the op's traits, types and bounds. Ids follow no
   * order, so ask for a trait and never compare them by size. Since 1.1. */
  const sw_op_info* (*op_by_id)(sw_op op);
} sw_host;

/* Nodes to compile into one program. It stays valid until that program is destroyed.
 *
 * Without SW_CAN_SUBGRAPHS there is one node, and `inputs` and `outputs` are that node's, in its
 * order. With it, each input is listed once, and `outputs` holds the values that are needed
 * outside; each is made by one of the nodes, and listed once. Either way, SW_CAN_CONSTANTS takes
 * the constants out of `inputs`. */
typedef struct sw_subgraph {
  uint64_t struct_size;
  const sw_node* const* nodes; /* Each was accepted, and comes after those that it reads. */
  uint64_t node_count;
  const sw_value* const* inputs;
  uint64_t input_count;
  const sw_value* const* outputs;
  uint64_t output_count;
  uint64_t value_count; /* Every value's id is below this. */
  sw_allow allow;
  uint64_t max_threads; /* No run of the program has more. */
  /* For each output, the index of an input that is dense, has the output's size in bytes and is
   * not needed afterwards, or -1. The program may ask to get both at one address. */
  const int64_t* may_reuse;
} sw_subgraph;

/* What `compile` answers. Core zeroes it and sets `struct_size` and `reuses`. After a failure it
 * reads nothing, and does not call `destroy_program`. */
typedef struct sw_compiled {
  uint64_t struct_size;
  void* program;           /* The backend's. Runs share it, so they must not change it. */
  uint64_t workspace_size; /* The bytes of scratch memory that one run needs. */
  uint8_t* reuses;         /* For each output: write 1 to take up `may_reuse`. */
} sw_compiled;

/* One run of a program. Core owns all that it points to. The struct and its views are valid for
 * the call; the memory that they describe is valid until the run's work is done. On a device, only
 * work on `stream` may touch that memory, since the next program may get the same workspace. */
typedef struct sw_run_args {
  uint64_t struct_size;
  void* device;  /* From `open`. */
  void* stream;  /* From `create_stream`. */
  void* program; /* From `compile`. */
  const sw_subgraph* subgraph;
  /* In the subgraph's order. Each is aligned to its element size, and no more than that. Inputs
   * are read-only, may overlap each other, and are dense unless SW_CAN_STRIDES is set. Every view
   * has strides, and starts at sw_view_origin, not at `data`. */
  const sw_view* const* inputs;
  /* Dense and row-major. They hold garbage on entry, and overlap nothing but a reused input. */
  const sw_view* const* outputs;
  void* workspace;  /* `workspace_size` bytes of garbage, in the memory that the tensors are in. */
  uint64_t threads; /* Use at most this many; at least 1. */
  /* NULL unless the user profiles. A backend may call it, on the thread that core called, each
   * time a kernel has finished: the time since the last call is then shown as that kernel's. */
  void (*note_kernel)(const struct sw_run_args* args, const char* kernel,
                      const sw_node* const* nodes, uint64_t node_count);
  /* NULL unless the user can cancel. A backend with long programs should call it between kernels,
   * on the thread that core called, and fail with SW_CANCELLED if it gives anything but 0. */
  int32_t (*is_cancelled)(const struct sw_run_args* args);
  void* host_state; /* Core's own, for these two calls. A copy of the struct serves them too. */
} sw_run_args;

typedef struct sw_open_args {
  uint64_t struct_size;
  uint64_t index; /* Which device: the 1 of "cuda:1". It is below the device count. */
  const sw_option* const* options;
  uint64_t option_count;
} sw_open_args;

/* What `open` answers. Core zeroes it and sets `struct_size`. After a failure it reads nothing,
 * and does not call `close`. */
typedef struct sw_opened {
  uint64_t struct_size;
  void* device;            /* The backend's own state. */
  const char* description; /* The hardware, such as "cpu". Valid until `close`. */
} sw_opened;

/* The calls of a backend that has its own memory. All are required, but for `copy_peer` and
 * the last two. Its `run` and its copies only enqueue work, in order, on a stream; an error
 * may surface at `wait`. A device address is a plain number: core adds byte offsets to it.
 * No size is 0, and core makes no device current on the calling thread. */
typedef struct sw_memory_table {
  uint64_t struct_size;
  int64_t dlpack_device_type; /* A DLDeviceType, such as 2 for CUDA. */

  /* Gives memory that any stream may use at once, at a multiple of SW_ALIGNMENT. With no room, it
   * fails with SW_OUT_OF_MEMORY. */
  sw_status (*allocate)(void* device, uint64_t size, void** out_address);
  /* Frees memory once the work now on `stream` is done; with a NULL stream, no work uses it. */
  void (*deallocate)(void* device, void* stream, void* address);
  sw_status (*measure)(void* device, sw_memory_figures* out_figures);

  /* The host memory is ordinary, and stays valid until the stream is waited on. */
  sw_status (*copy_to_device)(void* stream, void* to, const void* from, uint64_t size);
  sw_status (*copy_to_host)(void* stream, void* to, const void* from, uint64_t size);
  sw_status (*copy_within)(void* stream, void* to, const void* from, uint64_t size);
  /* From another device of this backend to the stream's. Without it, core goes via the host. */
  sw_status (*copy_peer)(void* stream, void* to, void* from_device, const void* from,
                         uint64_t size);

  /* Blocks until the stream's work is done, and reports its first error. Core goes on using the
   * stream after an error. */
  sw_status (*wait)(void* stream);

  /* `record_event` marks the work now on a stream. `await_event` makes a stream, of any device of
   * this backend, hold its later work until the work of the latest mark is done. The event may be
   * recorded again, or destroyed, while that stream still waits. */
  sw_status (*create_event)(void* device, void** out_event);
  void (*destroy_event)(void* event);
  sw_status (*record_event)(void* stream, void* event);
  sw_status (*await_event)(void* stream, void* event);

  /* The library's own handle of the stream, such as a cudaStream_t. The stream keeps it. */
  sw_status (*export_stream)(void* stream, void** out_native);
  /* As `create_stream`, but over a native stream that the user keeps alive, and that
   * `destroy_stream` leaves alive. */
  sw_status (*import_stream)(void* device, void* native, void** out_stream);
} sw_memory_table;

enum {
  /* `compile` gets the largest subgraphs that core can form, instead of single nodes. */
  SW_CAN_SUBGRAPHS = 1,
  /* Inputs may have any strides (permuted, negative, zero), and other ones at each run. */
  SW_CAN_STRIDES = 2,
  /* Constants are left out of a subgraph's `inputs`: `compile` acquires those that it needs. A
   * value's `constant` is NULL once `compile` has returned. */
  SW_CAN_CONSTANTS = 4,
  /* From inside `constant_acquire` and `constant_release`, core may run and destroy the backend's
   * other programs, on streams of their own. So a large constant that this backend folds is only
   * computed when it is acquired, and not at all once it is packed. Since 1.1. */
  SW_CAN_REENTER = 8
};

/* A backend. The table and its strings live as long as the process: core never unloads one. */
typedef struct sw_plugin {
  uint64_t struct_size;
  uint32_t abi_major; /* SW_ABI_MAJOR. */
  uint32_t abi_minor; /* SW_ABI_MINOR. */
  /* The op set that the code was written for: a literal, not SW_OPSET, which grows when the code
   * is merely rebuilt. Core offers no op, attribute value or type that came later. */
  uint32_t opset;
  /* When the user names no backends, core tries the higher priority first. The reference has 1.
   * A backend with 0 or less is used only when it is named. */
  int32_t priority;
  uint64_t capabilities; /* SW_CAN_ bits. */
  const char* name;      /* Letters, digits, '_' and '-'. The file is libsamewise_NAME.so. */
  const char* version;

  /* Says whether the backend can compute the node with the op's exact meaning. If not, fail with
   * SW_DECLINED and the reason. Declining means "I cannot", never "I would be slow". Any other
   * failure ends the compile. The node is valid for the call, and may be a SW_OP_CUSTOM. An operand
   * that is constant here is so in `compile`, unless it is a transposed weight of a matmul, which a
   * backend with subgraphs and constants may get as a `transpose` node that it has accepted.
   * Required. */
  sw_status (*accept)(void* device, const sw_node* node, sw_allow allow);

  /* Runs a program. May be called from many threads at once, each with its own stream, and for
   * the same program. It should neither allocate nor lock. Required. */
  sw_status (*run)(const sw_run_args* args);

  /* Prepares a program. It is too late to decline. Without it, `run` gets a NULL program and no
   * workspace. */
  sw_status (*compile)(void* device, const sw_subgraph* subgraph, sw_compiled* out_compiled);
  /* Frees a program, after its last run is done. Optional. */
  void (*destroy_program)(void* program);

  /* Counts the devices, or fails with SW_UNAVAILABLE and says what was found, what is needed and
   * what to do. Without it there is one. */
  sw_status (*count_devices)(uint64_t* out_count);
  /* Opens a device, or says exactly why not. An unknown option is SW_INVALID_ARGUMENT, and no room
   * SW_OUT_OF_MEMORY; any other failure makes the device unavailable. One index may be open many
   * times at once. Without it, the device's state is NULL and every option is unknown. */
  sw_status (*open)(const sw_open_args* args, sw_opened* out_opened);
  /* Called after the device's programs, streams and memory are gone. Optional. */
  void (*close)(void* device);

  /* A stream holds what changes during a run, such as library handles. One thread uses it at a
   * time, though not always the same one. Core waits for it before it is destroyed, unless it was
   * imported only to record or await an event.
   * Optional, unless there is a `memory` table. */
  sw_status (*create_stream)(void* device, void** out_stream);
  void (*destroy_stream)(void* stream);

  const sw_memory_table* memory; /* NULL for a backend that computes in host memory. */
} sw_plugin;

/* The one symbol that a plugin exports. It may be called more than once, always with the same
 * host. It should only keep `host` and return the table: start libraries in `open`. */
SW_EXPORT const sw_plugin* sw_plugin_entry(const sw_host* host);

#ifdef __cplusplus
}
#endif

#endif
