/* What frontends and backends share: versions, statuses, element types and tensor views.
 *
 * Rules for the whole ABI:
 *  - Each struct starts with `struct_size`, and only grows at its end. Its maker zeroes it and sets
 *    `struct_size` to sizeof(the struct); so does whoever copies one.
 *  - A field that lies past `struct_size` counts as zero, and must be neither read nor written. Ask
 *    SW_HAS_FIELD for those that came after 1.0. Core refuses a frontend's struct that sets a
 *    field which it is too old to know.
 *  - A newer core may give out statuses, kinds, flags and types that these headers do not have.
 *  - Structs are passed by pointer, and lists of them as arrays of pointers.
 *  - Text is UTF-8 and ends with a NUL. A list's pointer may be NULL when its count is 0.
 *  - A pointer argument is borrowed for the call, unless its declaration says otherwise.
 *  - No exception or longjmp may leave a callback. Texts for people may change in any release. */
#ifndef SAMEWISE_TYPES_H
#define SAMEWISE_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Two sides work together when their major versions are equal, whichever is the newer. */
#define SW_ABI_MAJOR 1
#define SW_ABI_MINOR 1

#define SW_EXPORT __attribute__((visibility("default")))

#define SW_HAS_FIELD(pointer, type, field) ((pointer)->struct_size > offsetof(type, field))

/* No tensor or value has more dimensions than this. */
#define SW_MAX_RANK 16

/* Memory that core allocates, a workspace included, starts at a multiple of this many bytes. */
#define SW_ALIGNMENT 64

/* Treat a status that you do not know as a failure. */
typedef int32_t sw_status;
enum {
  SW_OK = 0,
  SW_INVALID_ARGUMENT = 1, /* A null handle, a wrong shape, type or attribute, an unknown key. */
  SW_DECLINED = 2,         /* The request is valid, but the backend cannot compute it. */
  SW_UNAVAILABLE = 3,      /* A backend or device cannot start. */
  SW_OUT_OF_MEMORY = 4,    /* Only said when an allocation failed. */
  SW_IO_ERROR = 5,         /* A file cannot be read. */
  SW_BACKEND_ERROR = 6,    /* A backend failed at something that it had accepted. */
  SW_CANCELLED = 7,        /* A progress callback asked to stop. */
  SW_INTERNAL_ERROR = 8    /* A fault in Samewise. */
};

/* An element type: DLPack's type code in bits 0-7, and the width in bits in bits 8-15. */
typedef uint32_t sw_dtype;
enum {
  SW_I8 = 0x0800,
  SW_I16 = 0x1000,
  SW_I32 = 0x2000,
  SW_I64 = 0x4000,
  SW_U8 = 0x0801,
  SW_U16 = 0x1001,
  SW_U32 = 0x2001,
  SW_U64 = 0x4001,
  SW_F16 = 0x1002,
  SW_F32 = 0x2002,
  SW_F64 = 0x4002,
  SW_BF16 = 0x1004,
  SW_BOOL = 0x0806,     /* One byte that holds 0 or 1. */
  SW_F8E4M3FN = 0x080A, /* No infinity; the largest finite value is 448. */
  SW_F8E5M2 = 0x080C
};

static inline uint32_t sw_dtype_code(sw_dtype dtype) { return dtype & 0xFFU; }
static inline uint32_t sw_dtype_bits(sw_dtype dtype) { return (dtype >> 8U) & 0xFFU; }

/* Faster and looser modes, as a set of bits. Each permits; none obliges. 0 is strict. */
typedef uint64_t sw_allow;
enum {
  SW_ALLOW_TF32 = 1,             /* f32 inputs of matmul and convolution may be rounded to TF32. */
  SW_ALLOW_BF16 = 2,             /* Likewise, to bf16. */
  SW_ALLOW_TRANSFORMS = 4,       /* Convolution may use Winograd or FFT. */
  SW_ALLOW_NONDETERMINISTIC = 8, /* Two runs may differ, each within its bound. */
  SW_ALLOW_INT8 = 16             /* Any packed_matmul may round x to 8 bits. Since 1.1. */
};

/* An opened backend on one of its devices. */
typedef struct sw_device sw_device;

enum {
  SW_VIEW_READ_ONLY = 1 /* Such a tensor is refused as an output, and as the target of a copy. */
};

/* Elements in memory. The element at index i is at data + byte_offset + size * (i . strides),
 * where size is the element's size in bytes; every type of op set 1 fills whole bytes. A view owns
 * nothing. */
typedef struct sw_view {
  uint64_t struct_size;
  sw_dtype dtype;
  uint32_t rank;
  const int64_t* shape;   /* `rank` sizes. 0 is an ordinary size. */
  const int64_t* strides; /* `rank` steps in elements, of any sign. */
  void* data;
  int64_t byte_offset;
  /* The device whose own memory `data` is in, or NULL for host memory. It is core's handle, so a
   * backend may only compare it with NULL. */
  sw_device* device;
  uint64_t flags; /* SW_VIEW_ bits. */
} sw_view;

/* The address of the element whose indices are all 0. */
static inline void* sw_view_origin(const sw_view* view) {
  return (char*)view->data + view->byte_offset;
}

static inline int64_t sw_element_count(const int64_t* shape, uint32_t rank) {
  int64_t count = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    count *= shape[axis];
  }
  return count;
}

/* A setting of one backend. A key that the backend does not know is an error. */
typedef struct sw_option {
  uint64_t struct_size;
  const char* key;
  const char* value;
} sw_option;

/* The state of a device's own memory, in bytes. */
typedef struct sw_memory_figures {
  uint64_t struct_size;
  uint64_t in_use;    /* Allocated through this device and not yet freed. */
  uint64_t available; /* What could still be allocated. */
  uint64_t total;
} sw_memory_figures;

#ifdef __cplusplus
}
#endif

#endif
