#include <dlpack/dlpack.h>
#include <samewise/devices.h>

#include "api/entry.hpp"
#include "memory/tensor.hpp"

using namespace samewise::core;

namespace {

static_assert(SW_BF16 == (kDLBfloat | 16U << 8U) && SW_BOOL == (kDLBool | 8U << 8U) &&
              SW_F8E4M3FN == (kDLFloat8_e4m3fn | 8U << 8U) &&
              SW_F8E5M2 == (kDLFloat8_e5m2 | 8U << 8U));

DLDevice dlpack_device(const Device* memory) {
  if (memory == nullptr) return {kDLCPU, 0};
  return {static_cast<DLDeviceType>(memory->memory().dlpack_device_type),
          static_cast<int32_t>(memory->index())};
}

}  // namespace

sw_status sw_device_dlpack(sw_device* device, int32_t* out_type, int32_t* out_index) {
  return api_call([&] {
    const DLDevice memory = dlpack_device(memory_of(device));
    need(out_index, "out_index");
    need(out_type, "out_type") = memory.device_type;
    *out_index = memory.device_id;
  });
}

sw_status sw_tensor_from_dlpack(DLManagedTensorVersioned* managed, sw_device* device,
                                sw_tensor** out_tensor) {
  return api_make(out_tensor, "out_tensor", [&] {
    if (need(managed, "managed").version.major != DLPACK_MAJOR_VERSION) {
      invalid("the tensor has DLPack version ", managed->version.major, ", but Samewise reads ",
              DLPACK_MAJOR_VERSION);
    }
    const DLTensor& given = managed->dl_tensor;
    const DLDevice wanted = dlpack_device(memory_of(device));
    if (given.device.device_type != wanted.device_type ||
        (wanted.device_type != kDLCPU && given.device.device_id != wanted.device_id)) {
      invalid("the tensor is on DLPack device ", static_cast<int>(given.device.device_type), ":",
              given.device.device_id, ", which is not the memory of ",
              memory_name(memory_of(device)));
    }
    if (given.dtype.lanes != 1) invalid("the tensor has ", given.dtype.lanes, " lanes, not 1");
    auto tensor = Ref<Tensor>::make(sw_view{
        .dtype = given.dtype.code | static_cast<sw_dtype>(given.dtype.bits) << 8U,
        .rank = static_cast<uint32_t>(given.ndim),
        .shape = given.shape,
        .strides = given.strides,
        .data = given.data,
        .byte_offset = static_cast<int64_t>(given.byte_offset),
        .device = device,
        .flags = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 ? uint64_t{SW_VIEW_READ_ONLY}
                                                                       : 0});
    tensor->on_destruction(
        [](void* user) {
          auto* owned = static_cast<DLManagedTensorVersioned*>(user);
          if (owned->deleter != nullptr) owned->deleter(owned);
        },
        managed);
    return tensor;
  });
}

sw_status sw_tensor_to_dlpack(sw_tensor* tensor, DLManagedTensorVersioned** out_managed) {
  return api_make(out_managed, "out_managed", [&] {
    const sw_view& view = need(tensor, "tensor").view();
    auto managed = std::make_unique<DLManagedTensorVersioned>();
    managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    if (tensor->is_read_only()) managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    // Several consumers ignore byte_offset, so it goes into the address.
    managed->dl_tensor = {.data = tensor->origin(),
                          .device = dlpack_device(view.device),
                          .ndim = static_cast<int32_t>(view.rank),
                          .dtype = {static_cast<uint8_t>(sw_dtype_code(view.dtype)),
                                    static_cast<uint8_t>(sw_dtype_bits(view.dtype)), 1},
                          .shape = const_cast<int64_t*>(view.shape),
                          .strides = const_cast<int64_t*>(view.strides)};
    managed->manager_ctx = Ref(tensor).detach();
    managed->deleter = [](DLManagedTensorVersioned* self) {
      release(static_cast<Tensor*>(self->manager_ctx));
      delete self;
    };
    return managed;
  });
}
