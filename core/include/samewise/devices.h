/* For frontends that keep tensors on a device, and share them with other libraries. Since 1.1. */
#ifndef SAMEWISE_DEVICES_H
#define SAMEWISE_DEVICES_H

#include <samewise/samewise.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The devices that sw_compile takes when it is given none, in their order: those that
 * SAMEWISE_BACKENDS names, or else the first of each available backend, by priority. It gives NULL
 * from the first index past the end. */
SW_EXPORT sw_status sw_context_default_device(sw_context* context, uint64_t index,
                                              sw_device** out_device);

/* DLPack's name for the memory that the device computes in. `device` is NULL for the host. */
SW_EXPORT sw_status sw_device_dlpack(sw_device* device, int32_t* out_type, int32_t* out_index);

/* Lends a tensor in a device's memory to a native stream, such as a cudaStream_t: later work there
 * comes after the work that is now on `stream`. The calling thread only waits if the backend cannot
 * import a stream. `native` is borrowed for the call. */
SW_EXPORT sw_status sw_stream_lend(sw_stream* stream, sw_tensor* tensor, void* native);

/* The reverse: later work on `stream` comes after the work that is now on `native`, and the stream
 * keeps the tensor alive until that is done. */
SW_EXPORT sw_status sw_stream_reclaim(sw_stream* stream, sw_tensor* tensor, void* native);

#ifdef __cplusplus
}
#endif

#endif
