// Sizes, structs, tensors and constants for the calls of the C API.
#include <cstdlib>

#include "scratch.hpp"
#include "targets/api.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {

bool Caller::is_faulty() {
  if (--calls_to_fault_ > 0) return false;
  calls_to_fault_ = 1024 - choices.below(1024);
  return true;
}

bool Caller::ok(sw_status status) {
  if (status != SW_OK) check_refusal(status, sw_last_error());
  return status == SW_OK;
}

void Caller::release_in_any_order() {
  Choices order(uint64_t{choices.byte()});
  for (; !owned_.empty(); owned_.pop_back()) std::swap(order.among(owned_), owned_.back());
}

void* Caller::sized_copy(const void* fields, size_t size) {
  const bool is_odd = is_faulty();
  uint64_t claimed = is_odd ? choices.below(size + 32) : size;
  if (is_odd && !choices.one_in(4)) claimed &= ~uint64_t{7};
  const size_t room = std::max<size_t>(claimed, sizeof claimed);
  auto* copy = static_cast<uint8_t*>(own(std::calloc(room, 1), std::free));
  std::memcpy(copy, fields, std::min(size, room));
  if (room > size) copy[room - 1] = choices.below(2);
  if (is_odd && choices.one_in(8)) claimed = choices.of({0UL, 1UL << 16U, ~7UL});
  std::memcpy(copy, &claimed, sizeof claimed);
  return is_faulty() ? nullptr : copy;
}

sw_dtype Caller::some_dtype() {
  if (is_faulty()) return choices.below(1U << 16U);
  return choices.of<sw_dtype>({SW_F32, SW_F64, SW_F16, SW_BF16, SW_I8, SW_I16, SW_I32, SW_I64,
                               SW_U8, SW_U16, SW_U32, SW_U64, SW_BOOL, SW_F8E4M3FN, SW_F8E5M2,
                               SW_F32});
}

int64_t Caller::some_size() {
  const uint8_t byte = choices.byte();
  return byte < 220 ? 1 + byte % 4 : byte < 228 ? 17 : byte < 244 ? 0 : choices.wild_integer();
}

Sizes Caller::some_shape(int64_t least_rank, int64_t most_rank) {
  const bool is_high = choices.one_in(16);
  Sizes shape(choices.between(least_rank, std::min(most_rank, is_high ? 99 : least_rank + 3)), 1);
  for (size_t axis = 0; axis < shape.size(); axis += shape.size() > 5 ? 3 : 1) {
    shape[axis] = some_size();
  }
  return shape;
}

void Caller::fill(sw_dtype dtype, std::byte* elements, int64_t count) {
  Choices numbers(uint64_t{choices.byte()});
  std::vector<double> pattern(std::min<int64_t>(count, 13));
  for (double& number : pattern) {
    number = numbers.one_in(6) ? numbers.wild_real() : static_cast<double>(numbers.between(-1, 3));
  }
  for (int64_t done = 0; done < count; done += std::ssize(pattern)) {
    ok(sw_dtype_encode(dtype, pattern.data(), std::min(count - done, std::ssize(pattern)),
                       elements + done * (sw_dtype_bits(dtype) / 8)));
  }
}

sw_tensor* Caller::dense_tensor(const ValueType& form) {
  sw_tensor* tensor = nullptr;
  if (!ok(sw_tensor_create(nullptr, form.dtype, or_null(form.shape.data()), form.shape.size(),
                           or_null(&tensor)))) {
    return nullptr;
  }
  const sw_view& view = *sw_tensor_view(own(tensor, sw_tensor_release));
  fill(view.dtype, static_cast<std::byte*>(view.data), sw_element_count(view.shape, view.rank));
  return tensor;
}

sw_tensor* Caller::any_tensor(const ValueType& form) {
  if (!choices.one_in(3)) {
    if (sw_tensor* tensor = dense_tensor(form)) return tensor;
  }
  // A stride that is never taken may be anything, and one of 0 fits an axis of any size.
  const bool is_empty = std::ranges::count(form.shape, 0) > 0;
  Sizes strides;
  int64_t lowest = 0;
  int64_t highest = 0;
  for (const int64_t size : form.shape) {
    const bool is_taken = size > 1 && !is_empty;
    strides.push_back(!is_taken ? choices.wild_integer() : size > 32 ? 0 : choices.between(-4, 9));
    if (is_taken) (strides.back() < 0 ? lowest : highest) += strides.back() * (size - 1);
  }
  const int64_t width = sw_dtype_bits(form.dtype) / 8;
  const int64_t skew = choices.one_in(4) ? 1 : 0;
  auto* block = static_cast<std::byte*>(std::malloc(skew + (highest - lowest + 1) * width));
  fill(form.dtype, block + skew, highest - lowest + 1);
  const int64_t offset = skew - lowest * width;
  sw_view view{sizeof view,       form.dtype,     static_cast<uint32_t>(form.shape.size()),
               form.shape.data(), strides.data(), or_null(block + offset)};
  view.flags = choices.one_in(8) ? choices.below(3) : 0;
  const sw_view* given = sized(view);
  if (choices.one_in(2)) {
    view.data = block;
    view.byte_offset = offset;
    given = &view;
  }
  sw_tensor* tensor = nullptr;
  if (ok(sw_tensor_wrap(given, std::free, block, or_null(&tensor)))) {
    return own(tensor, sw_tensor_release);
  }
  std::free(block);
  return nullptr;
}

sw_constant* Caller::some_constant(const ValueType& form) {
  sw_constant* constant = nullptr;
  if (choices.one_in(16)) {
    static const std::string path = scratch_file("constants", std::string(256, '\1'));
    sw_file* file = nullptr;
    if (ok(sw_file_map(or_null(path.c_str()), or_null(&file)))) own(file, sw_file_release);
    const void* bytes = nullptr;
    uint64_t size = 0;
    ok(sw_file_bytes(file, or_null(&bytes), or_null(&size)));
    const uint64_t offset = choices.one_in(4) ? choices.wild_integer() : choices.below(257);
    ok(sw_constant_from_file(file, offset, form.dtype, form.shape.data(), form.shape.size(),
                             or_null(&constant)));
  }
  if (constant == nullptr) ok(sw_constant_create(any_tensor(form), or_null(&constant)));
  return own(constant, sw_constant_release);
}

}  // namespace samewise::fuzz
