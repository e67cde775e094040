#include "api/entry.hpp"
#include "memory/constant.hpp"

using namespace samewise::core;

sw_status sw_tensor_create(sw_device* device, sw_dtype dtype, const int64_t* shape, uint32_t rank,
                           sw_tensor** out_tensor) {
  return api_make(out_tensor, "out_tensor", [&] {
    return Ref<Tensor>::make(Type::from(dtype, shape, rank), memory_of(device));
  });
}

sw_status sw_tensor_wrap(const sw_view* view, void (*deleter)(void*), void* user,
                         sw_tensor** out_tensor) {
  return api_make(out_tensor, "out_tensor", [&] {
    auto tensor = Ref<Tensor>::make(read_struct(view, "view"));
    tensor->on_destruction(deleter, user);
    return tensor;
  });
}

void sw_tensor_retain(sw_tensor* tensor) { Ref(tensor).detach(); }
void sw_tensor_release(sw_tensor* tensor) { release(tensor); }

const sw_view* sw_tensor_view(const sw_tensor* tensor) {
  return tensor != nullptr ? &tensor->view() : nullptr;
}

sw_status sw_tensor_copy(const sw_tensor* from, sw_tensor* to) {
  return api_call([&] { copy_tensor(need(from, "from"), need(to, "to")); });
}

sw_status sw_constant_create(sw_tensor* tensor, sw_constant** out_constant) {
  return api_make(out_constant, "out_constant",
                  [&] { return Ref<Constant>::make(Ref(&need(tensor, "tensor"))); });
}

sw_status sw_file_map(const char* path, sw_file** out_file) {
  return api_make(out_file, "out_file", [&] { return Ref<File>::make(&need(path, "path")); });
}

void sw_file_release(sw_file* file) { release(file); }

sw_status sw_file_bytes(const sw_file* file, const void** out_data, uint64_t* out_size) {
  return api_call([&] {
    const auto bytes = need(file, "file").bytes();
    need(out_size, "out_size");
    need(out_data, "out_data") = bytes.data();
    *out_size = bytes.size();
  });
}

sw_status sw_constant_from_file(sw_file* file, uint64_t offset, sw_dtype dtype,
                                const int64_t* shape, uint32_t rank, sw_constant** out_constant) {
  return api_make(out_constant, "out_constant", [&] {
    return Ref<Constant>::make(Ref(&need(file, "file")), offset, Type::from(dtype, shape, rank));
  });
}

void sw_constant_retain(sw_constant* constant) { Ref(constant).detach(); }
void sw_constant_release(sw_constant* constant) { release(constant); }

sw_status sw_constant_read(sw_constant* constant, sw_tensor** out_tensor) {
  return api_make(out_tensor, "out_tensor",
                  [&] { return read_constant(need(constant, "constant")); });
}
