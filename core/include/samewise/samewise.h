/* The interface for frontends: open backends, build a graph, compile it, run it.
 *
 * A function that fails returns a status other than SW_OK and leaves its `out_` parameters as
 * they were; sw_last_error then says why. The caller owns each handle that it gets through an
 * `out_` parameter, and gives it up with the matching _release, which ignores NULL. Objects keep
 * alive what they need, so handles may be released in any order.
 *
 * A stream is for one thread at a time, and so is a graph while it is being changed. Any number of
 * threads may share the other objects, but nothing orders their writes to a tensor's elements. A
 * forked child may use the CPU backends if no other thread was inside Samewise at the fork. */
#ifndef SAMEWISE_SAMEWISE_H
#define SAMEWISE_SAMEWISE_H

#include <samewise/node.h>
#include <samewise/op_table.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sw_context sw_context;
typedef struct sw_tensor sw_tensor;
typedef struct sw_file sw_file;
typedef struct sw_graph sw_graph;
typedef struct sw_placement sw_placement;
typedef struct sw_executable sw_executable;
typedef struct sw_stream sw_stream;
struct sw_host;
struct sw_plugin;
struct DLManagedTensorVersioned;

/* The library's release, such as "0.1.0". */
SW_EXPORT const char* sw_version(void);

/* The SW_ABI_MINOR and SW_OPSET of the library that is running, which may differ from those of
 * the headers that the program was built with. */
SW_EXPORT uint32_t sw_abi_minor(void);
SW_EXPORT uint32_t sw_opset(void);

/* Why this thread's latest call failed. Valid until its next call that returns a status. */
SW_EXPORT const char* sw_last_error(void);

/* Called on the working thread between steps of long work. Return 0 to go on; anything else stops
 * the work with SW_CANCELLED. Like a profiler, it must not use the stream that calls it. */
typedef int32_t (*sw_progress)(void* user, uint64_t done, uint64_t total);

/* ---- Backends ---- */

/* Finds plugins in the folders of SAMEWISE_PLUGIN_PATH (absolute, split by ':'), and then in the
 * folder "samewise" beside this library. None is loaded until it is needed. One that
 * Samewise did not ship is tried in another process first, and is unavailable if it crashes. */
SW_EXPORT sw_status sw_context_create(sw_context** out_context);
SW_EXPORT void sw_context_release(sw_context* context);

/* Adds a backend that is linked into the program. `entry` is as sw_plugin_entry in plugin.h,
 * and its code stays loaded while the context, or anything made with it, lives. */
SW_EXPORT sw_status sw_context_add_plugin(sw_context* context,
                                          const struct sw_plugin* (*entry)(const struct sw_host*));

typedef struct sw_backend_info {
  uint64_t struct_size;
  const char* name;
  const char* version; /* Empty if the plugin did not load. */
  const char* path;    /* Empty for a plugin that is linked in. */
  const char* reason;  /* Why the backend is unavailable, or NULL if it is available. */
  uint64_t device_count;
  int64_t priority; /* 0 or less: it is used only when it is named. */
} sw_backend_info;

/* Loads every plugin and lists them, the highest priority first. The context owns the list. */
SW_EXPORT sw_status sw_context_backends(sw_context* context,
                                        const sw_backend_info* const** out_backends,
                                        uint64_t* out_count);

/* Opens "onednn", "cuda:1" or a plugin's path (anything with a '/', or ending in ".so"), and
 * loads that plugin alone. Opening a device again without options gives the same device. */
SW_EXPORT sw_status sw_device_open(sw_context* context, const char* name,
                                   const sw_option* const* options, uint64_t option_count,
                                   sw_device** out_device);
SW_EXPORT void sw_device_retain(sw_device* device);
SW_EXPORT void sw_device_release(sw_device* device);

typedef struct sw_device_info {
  uint64_t struct_size;
  const char* name;        /* "onednn", "cuda:1". */
  const char* description; /* The hardware, such as "cpu". */
  const sw_backend_info* backend;
  uint64_t has_own_memory; /* 0 if it computes in host memory. */
} sw_device_info;

/* The device owns the result. NULL for a NULL device. */
SW_EXPORT const sw_device_info* sw_device_describe(const sw_device* device);
/* For a device with its own memory. The caller sets `struct_size`. */
SW_EXPORT sw_status sw_device_memory(sw_device* device, sw_memory_figures* out_figures);

/* ---- Tensors ---- */

/* A dense, row-major tensor that holds garbage. It is in host memory if `device` is NULL or has
 * no memory of its own. */
SW_EXPORT sw_status sw_tensor_create(sw_device* device, sw_dtype dtype, const int64_t* shape,
                                     uint32_t rank, sw_tensor** out_tensor);

/* A tensor over the caller's memory, with any strides and alignment. NULL `strides` means dense.
 * When the tensor is gone, `deleter(user)` is called, if given, on any thread; not on failure. */
SW_EXPORT sw_status sw_tensor_wrap(const sw_view* view, void (*deleter)(void* user), void* user,
                                   sw_tensor** out_tensor);
SW_EXPORT void sw_tensor_retain(sw_tensor* tensor);
SW_EXPORT void sw_tensor_release(sw_tensor* tensor);

/* The tensor owns the result, which always has strides. NULL for a NULL tensor. */
SW_EXPORT const sw_view* sw_tensor_view(const sw_tensor* tensor);

/* Copies the elements, and returns when that is done. Types and shapes are equal, and the two do
 * not overlap. `to` is dense; `from` may have any strides if it is in host memory. */
SW_EXPORT sw_status sw_tensor_copy(const sw_tensor* from, sw_tensor* to);

/* Without a copy. On success the tensor owns `managed`. `device` is NULL for host memory. */
SW_EXPORT sw_status sw_tensor_from_dlpack(struct DLManagedTensorVersioned* managed,
                                          sw_device* device, sw_tensor** out_tensor);
/* Without a copy. The result keeps the tensor alive until the caller calls its deleter. */
SW_EXPORT sw_status sw_tensor_to_dlpack(sw_tensor* tensor,
                                        struct DLManagedTensorVersioned** out_managed);

/* ---- Constants ---- */

/* Shares a host tensor's memory, which nobody may change afterwards. Use one constant in many
 * graphs, and each backend packs it once. */
SW_EXPORT sw_status sw_constant_create(sw_tensor* tensor, sw_constant** out_constant);

/* Maps a private copy of a file, so the file may change or go afterwards. With SAMEWISE_MAP_FILES=1
 * it maps the file itself, which must then stay as it is while a constant of it lives. */
SW_EXPORT sw_status sw_file_map(const char* path, sw_file** out_file);
SW_EXPORT void sw_file_release(sw_file* file);
/* The file's bytes, valid while the handle lives. */
SW_EXPORT sw_status sw_file_bytes(const sw_file* file, const void** out_data, uint64_t* out_size);

/* A constant whose dense, little-endian elements start at any `offset` of the file. Its pages take
 * memory only while something reads them, so a packed weight is held once. */
SW_EXPORT sw_status sw_constant_from_file(sw_file* file, uint64_t offset, sw_dtype dtype,
                                          const int64_t* shape, uint32_t rank,
                                          sw_constant** out_constant);
SW_EXPORT void sw_constant_retain(sw_constant* constant);
SW_EXPORT void sw_constant_release(sw_constant* constant);

/* The elements, as a dense, read-only host tensor. */
SW_EXPORT sw_status sw_constant_read(sw_constant* constant, sw_tensor** out_tensor);

/* ---- Graphs ---- */

/* A graph owns the nodes and values that its functions give out; they never move or change. */
SW_EXPORT sw_status sw_graph_create(sw_graph** out_graph);
SW_EXPORT void sw_graph_release(sw_graph* graph);

/* Inputs and outputs are numbered in the order in which they are added. Names may be NULL. Any
 * value may be an output, more than once. */
SW_EXPORT sw_status sw_graph_add_input(sw_graph* graph, const char* name, sw_dtype dtype,
                                       const int64_t* shape, uint32_t rank,
                                       const sw_value** out_value);
SW_EXPORT sw_status sw_graph_add_output(sw_graph* graph, const char* name, const sw_value* value);
SW_EXPORT sw_status sw_graph_add_constant(sw_graph* graph, sw_constant* constant,
                                          const sw_value** out_value);

typedef struct sw_node_args {
  uint64_t struct_size;
  sw_op op;
  uint32_t custom_version; /* The two `custom_` fields are for SW_OP_CUSTOM alone. */
  const char* name;        /* For messages and reports; may be NULL. */
  const sw_value* const* inputs;
  uint64_t input_count;
  const sw_attribute* const* attributes; /* All of the op's, in any order. */
  uint64_t attribute_count;
  const char* custom_name; /* "vendor.name". A backend that knows it may take the node whole. */
  /* The graphs of a control op, as the op reference lists them; or the one that defines a custom
   * composite, with inputs like the node's. Each is copied. */
  const sw_graph* const* bodies;
  uint64_t body_count;
} sw_node_args;

/* Checks types, shapes and attributes, and adds the node. This is the only such check: it is the
 * same for every backend. After a failure the graph is as it was. */
SW_EXPORT sw_status sw_graph_add_node(sw_graph* graph, const sw_node_args* args,
                                      const sw_node** out_node);

/* A body of a node that a graph gave out, or NULL from the first index past the end. The node
 * owns it. */
SW_EXPORT const sw_graph* sw_node_body(const sw_node* node, uint64_t index);

/* Nodes that are added from now on are offered first to the device at `index` of the list in
 * sw_compile_options, and then to the others in their order. So are the nodes of their gradients.
 * A body's nodes go with the node that has the body. A new graph prefers index 0. An index past
 * the list is an error of sw_compile. Core inserts the copies between devices. */
SW_EXPORT sw_status sw_graph_prefer_device(sw_graph* graph, uint64_t index);

typedef struct sw_graph_info {
  uint64_t struct_size;
  const sw_node* const* nodes; /* In the order in which they were added. */
  uint64_t node_count;
  const sw_value* const* inputs;
  const char* const* input_names;
  uint64_t input_count;
  const sw_value* const* outputs;
  const char* const* output_names;
  uint64_t output_count;
  uint64_t value_count;
  uint64_t preferred_device; /* As sw_graph_prefer_device last set it. */
} sw_graph_info;

/* Valid until the graph is changed or released. NULL for a NULL graph. */
SW_EXPORT const sw_graph_info* sw_graph_describe(const sw_graph* graph);

/* ---- Bodies that use the values around them ----
 *
 * Note the graph's node count, add the body's inputs, and add the body's
 * nodes to the graph itself. sw_graph_add_traced then copies those into a body. */

/* A value that stands for an input of a body. It is the result of a SW_OP_BODY_INPUT node, and has
 * no elements: a graph does not compile if an output depends on it other than through a body. */
SW_EXPORT sw_status sw_graph_add_body_input(sw_graph* graph, sw_dtype dtype, const int64_t* shape,
                                            uint32_t rank, const sw_value** out_value);

typedef struct sw_trace {
  uint64_t struct_size;
  uint64_t first_node;           /* The graph's node count from before the body and its inputs. */
  const sw_value* const* inputs; /* From sw_graph_add_body_input, each listed once. */
  uint64_t input_count;
  const sw_value* const* outputs;
  uint64_t output_count;
} sw_trace;

/* As sw_graph_add_node for a control op, with traces in place of `args->bodies`. The other values
 * that the bodies use become further operands. Work that is the same at each trip of a loop is
 * done once, before it. The traced nodes stay in the graph, where no output needs them. */
SW_EXPORT sw_status sw_graph_add_traced(sw_graph* graph, const sw_node_args* args,
                                        const sw_trace* const* traces, uint64_t trace_count,
                                        const sw_node** out_node);

/* ---- Gradients ---- */

typedef struct sw_gradient_args {
  uint64_t struct_size;
  const sw_value* const* outputs; /* The floats to differentiate. */
  /* For each output, the gradient that arrives there, of its type and shape. A NULL list or entry
   * means ones. */
  const sw_value* const* seeds;
  uint64_t output_count;
  const sw_value* const* inputs; /* Any float values of the graph: differentiate by these. */
  uint64_t input_count;
} sw_gradient_args;

/* Adds, as ordinary nodes, the gradient of sum(outputs * seeds) by each input, and writes
 * `input_count` values. An input that no output depends on gets zeros. After a failure the graph
 * is as it was. */
SW_EXPORT sw_status sw_graph_add_gradients(sw_graph* graph, const sw_gradient_args* args,
                                           const sw_value** out_gradients);

/* ---- Compiling ---- */

enum {
  /* No backend gets a composite whole. */
  SW_COMPILE_EXPAND_COMPOSITES = 1,
  /* For judging a backend: core folds nothing into a constant, and does views itself only where
   * the graph also has a node that is no view. */
  SW_COMPILE_VERBATIM = 2
};

typedef struct sw_compile_options {
  uint64_t struct_size;
  /* Each device in turn is offered a node whole, and then its decomposition. With no list, core
   * takes the first device of each available backend, by priority. */
  sw_device* const* devices;
  uint64_t device_count;
  sw_allow allow;
  uint32_t flags;       /* SW_COMPILE_ bits. */
  uint32_t max_threads; /* Runs use no more, whatever their stream has. 0: the default. */
  /* In whose memory each input and output will be. A NULL list or entry means the host's. */
  sw_device* const* input_devices;
  sw_device* const* output_devices;
  sw_progress progress; /* May be NULL. It is not called after the call has returned. */
  void* progress_user;
  /* For each output, the index of an input that is donated to it, or -1. The two have one type,
   * shape and memory, and no input is listed twice. See sw_run. NULL donates nothing. */
  const int64_t* donations;
} sw_compile_options;

/* Places the nodes and compiles each part. `options` may be NULL. If a node finds no backend, the
 * status is SW_DECLINED and the error gives each backend's reason. Many threads may compile one
 * graph at once. The executable does not need the graph. */
SW_EXPORT sw_status sw_compile(sw_context* context, const sw_graph* graph,
                               const sw_compile_options* options, sw_executable** out_executable);
SW_EXPORT void sw_executable_release(sw_executable* executable);

/* The inputs and outputs, with no nodes. The executable owns the result. NULL for NULL. */
SW_EXPORT const sw_graph_info* sw_executable_describe(const sw_executable* executable);

/* ---- Explaining ---- */

typedef uint32_t sw_place_kind;
enum {
  SW_PLACE_COMPUTED = 1, /* `device` computes the node at each run. */
  SW_PLACE_FOLDED = 2,   /* Its operands are constants: `device`, or core, did it once. */
  SW_PLACE_VIEW = 3,     /* Core changes strides. */
  SW_PLACE_NOWHERE = 4,  /* Every backend declined it. */
  SW_PLACE_COPY = 5,     /* No node, but a copy between the memories of `source` and `device`. */
  SW_PLACE_CONTROL = 6   /* Core runs the node's bodies, whose entries follow. */
};

typedef struct sw_refusal {
  uint64_t struct_size;
  const char* device;
  const char* reason;
} sw_refusal;

/* Where one node went. An expanded composite has an entry for each of its pieces. */
typedef struct sw_place {
  uint64_t struct_size;
  sw_place_kind kind;
  uint32_t is_piece;     /* Not 0 if it came from a decomposition. */
  int64_t node;          /* The index of the graph's node; for a copy, -1. */
  const char* node_name; /* For a copy, the name of the node or input that made the value. */
  const char* op_name;   /* The piece's op, or the node's. */
  const char* device;    /* A device's name; "host" for a copy to the host; else empty. */
  const char* source;    /* Empty but for a copy. */
  int64_t part;          /* Nodes of one part are compiled together. -1 if it is in none. */
  uint64_t bytes;        /* The size of the results. */
  const sw_refusal* const* refusals; /* Of the graph's node; only its first entry has them. */
  uint64_t refusal_count;
  /* How many control nodes it is inside. Inside one, `node` is that of the outermost. */
  uint64_t depth;
} sw_place;

/* Places the nodes as sw_compile would, and succeeds even if some find no backend. */
SW_EXPORT sw_status sw_placement_create(sw_context* context, const sw_graph* graph,
                                        const sw_compile_options* options,
                                        sw_placement** out_placement);
SW_EXPORT sw_status sw_executable_placement(const sw_executable* executable,
                                            sw_placement** out_placement);
SW_EXPORT void sw_placement_release(sw_placement* placement);

/* The entries, in the graph's order, and then the copies. Nodes that no output needs have none.
 * The placement owns the list. */
SW_EXPORT sw_status sw_placement_entries(const sw_placement* placement,
                                         const sw_place* const** out_entries, uint64_t* out_count);

/* ---- Running ---- */

/* The time that one kernel took, or a whole part if its backend does not tell them apart. */
typedef struct sw_timing {
  uint64_t struct_size;
  const char* device; /* Empty for core's own work, such as a copy. */
  const char* kernel; /* The backend's words for what ran. */
  uint64_t begin_ns;  /* On a monotonic clock. */
  uint64_t end_ns;
  /* The nodes as the backend got them, so pieces of composites and nodes of bodies too. In one run
   * of a part each is listed once: those that no kernel claims, in a last timing of no length. */
  const sw_node* const* nodes;
  uint64_t node_count;
  const int64_t* origins; /* The indices of the graph's nodes that those came from, ascending. */
  uint64_t origin_count;
  double flops; /* Twice the multiply-adds that define its matrix products and convolutions. */
  double bytes; /* Of what it must read and write, each tensor counted once. */
} sw_timing;

/* Called on the running thread, in order. `timing` is valid for the call. */
typedef void (*sw_profiler)(void* user, const sw_timing* timing);

/* What a thread count of 0 stands for: OMP_NUM_THREADS, or else one for each core that the process
 * may use, within the CPU quota of its control groups. Since 1.1. */
SW_EXPORT sw_status sw_default_threads(uint32_t* out_threads);

typedef struct sw_stream_options {
  uint64_t struct_size;
  uint64_t threads;     /* 0: as sw_default_threads says. */
  sw_progress progress; /* Called between the parts of a run. May be NULL. */
  void* progress_user;
  sw_profiler profiler; /* May be NULL. With one, a run waits for a device after each part. */
  void* profiler_user;
} sw_stream_options;

/* A stream holds all that changes during a run, and runs any executable. Give each thread its
 * own. `options` may be NULL; the stream keeps its callbacks and their `user` pointers. Releasing
 * a stream waits for its work. */
SW_EXPORT sw_status sw_stream_create(const sw_stream_options* options, sw_stream** out_stream);
SW_EXPORT void sw_stream_release(sw_stream* stream);

/* Runs the executable. Inputs may have any strides. Each entry of `outputs` is either a dense
 * tensor to fill, which overlaps no other argument, or NULL, and is then replaced by a new tensor
 * that the caller owns. Given its outputs, a warm run allocates nothing and takes no global lock.
 *
 * A NULL output that has a donated input gets that very tensor, updated in place, with one more
 * reference. If the input is not dense, is read-only, or has another holder than the caller's one
 * reference, it stays as it is and the output is a new tensor. Copies of one pointer count as one
 * holder. To insist on the update, pass the input as its output too. After a failure NULL entries
 * are still NULL, other outputs hold garbage, and donated inputs may be partly updated.
 *
 * On return, outputs in host memory are complete and host inputs are free to change. Outputs in a
 * device's own memory are ready for later runs on this stream, and for anything else after
 * sw_stream_wait. Tensors and the executable may be released before that.
 * The thread's floating-point mode neither matters nor changes. */
SW_EXPORT sw_status sw_run(const sw_executable* executable, sw_stream* stream,
                           sw_tensor* const* inputs, uint64_t input_count, sw_tensor** outputs,
                           uint64_t output_count);

/* Blocks until the stream's work is done on every device, and reports its first error. */
SW_EXPORT sw_status sw_stream_wait(sw_stream* stream);

/* Makes the stream put its work for `device` on a native stream, such as a cudaStream_t, which
 * must outlive it. Call it before the stream first uses that device. */
SW_EXPORT sw_status sw_stream_set_native(sw_stream* stream, sw_device* device, void* native);
/* The native stream that carries the work for `device`. The stream keeps it. */
SW_EXPORT sw_status sw_stream_native(sw_stream* stream, sw_device* device, void** out_native);

#ifdef __cplusplus
}
#endif

#endif
