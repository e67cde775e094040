/* Tensor files (.npy, .npz, safetensors), and writing any file atomically. All since 1.1.
 * The rules of samewise.h hold. An error does not name the path, which the caller knows. */
#ifndef SAMEWISE_FILES_H
#define SAMEWISE_FILES_H

#include <samewise/samewise.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t sw_file_format;
enum { SW_FORMAT_NPY = 1, SW_FORMAT_NPZ = 2, SW_FORMAT_SAFETENSORS = 3 };

typedef struct sw_file_kind {
  uint64_t struct_size;  /* The caller sets it. */
  sw_file_format format; /* The format to try, or 0. */
  uint32_t is_certain;   /* Not 0 if raw weights could not start so by chance. */
  /* Completes "it is ...". Empty if the kind is unknown, as it is for ONNX's files. Valid until
   * this thread identifies another file. */
  const char* description;
} sw_file_kind;

/* Says what a file is, by its first bytes. The second fails unless the path leads to a regular
 * file that is not empty. */
SW_EXPORT sw_status sw_identify_bytes(const char* start, uint64_t size, sw_file_kind* out_kind);
SW_EXPORT sw_status sw_identify_file(const char* path, sw_file_kind* out_kind);

/* A named tensor, or one pair of a safetensors file's metadata. Names and texts may hold NULs. */
typedef struct sw_file_entry {
  uint64_t struct_size;
  const char* name; /* Empty in an .npy. */
  uint64_t name_size;
  sw_tensor* tensor; /* NULL for metadata, whose value is `text`. */
  const char* text;
  uint64_t text_size;
  /* NULL, but to write strings to NumPy's formats: `tensor` then holds i64 indices, and string i
   * is the UTF-8 in `text` from offset i to offset i + 1. */
  const uint64_t* string_offsets;
  uint64_t string_count;
} sw_file_entry;

/* `entry` is valid for the call; retain its tensor to keep it. Return 0 to go on; anything else
 * stops the reading with SW_CANCELLED. */
typedef int32_t (*sw_file_visitor)(void* user, const sw_file_entry* entry);

/* Visits each entry, as a new dense host tensor. After a failure, discard what was visited. A
 * member of an .npz that holds no numbers is skipped, unless all are so or one of `needed` has its
 * name. */
SW_EXPORT sw_status sw_read_tensors(const char* path, sw_file_format format,
                                    const sw_file_entry* const* needed, uint64_t needed_count,
                                    sw_file_visitor visit, void* user);

/* Writes atomically. Tensors may have any strides, and be on any device. An .npy takes one. NumPy
 * has no bf16 or 8-bit floats, so its formats get those as f32, which is exact. */
SW_EXPORT sw_status sw_write_tensors(const char* path, sw_file_format format,
                                     const sw_file_entry* const* entries, uint64_t count);

/* A file that replaces its path at the commit, and leaves no trace without one. A link is followed,
 * and an old file's permissions are kept. A pipe or a device is written directly. For one thread.
 */
typedef struct sw_output_file sw_output_file;
SW_EXPORT sw_status sw_output_file_open(const char* path, sw_output_file** out_file);
SW_EXPORT sw_status sw_output_file_append(sw_output_file* file, const char* bytes, uint64_t size);
SW_EXPORT sw_status sw_output_file_commit(sw_output_file* file);
SW_EXPORT void sw_output_file_release(sw_output_file* file);

#ifdef __cplusplus
}
#endif

#endif
