#include "base/type.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace samewise::core {
namespace {

constexpr auto dtypes = std::to_array<DtypeInfo>({
    {SW_BOOL, "bool", 1},
    {SW_I8, "i8", 1},
    {SW_I16, "i16", 1},
    {SW_I32, "i32", 1},
    {SW_I64, "i64", 1},
    {SW_U8, "u8", 1},
    {SW_U16, "u16", 1},
    {SW_U32, "u32", 1},
    {SW_U64, "u64", 1},
    {SW_F16, "f16", 1},
    {SW_BF16, "bf16", 1},
    {SW_F32, "f32", 1},
    {SW_F64, "f64", 1},
    {SW_F8E4M3FN, "f8e4m3fn", 1},
    {SW_F8E5M2, "f8e5m2", 1},
});

// More than any address space holds, and small enough to add many such sizes.
constexpr int64_t max_bytes = int64_t{1} << 56;

}  // namespace

std::span<const DtypeInfo> all_dtypes() { return dtypes; }

const DtypeInfo* find_dtype(sw_dtype dtype) {
  const auto* found = std::ranges::find(dtypes, dtype, &DtypeInfo::dtype);
  return found == dtypes.end() ? nullptr : found;
}

std::string dtype_text(sw_dtype dtype) {
  if (const DtypeInfo* info = find_dtype(dtype)) return info->name;
  return join("(code ", sw_dtype_code(dtype), ", ", dtype >> 8U, " bits)");
}

void check_dtype(sw_dtype dtype) {
  if (find_dtype(dtype) == nullptr) invalid("the element type ", dtype_text(dtype), " is unknown");
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) invalid("the size ", a, " + ", b, " overflows 64 bits");
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    invalid("the size ", a, " * ", b, " overflows 64 bits");
  }
  return product;
}

std::string shape_text(std::span<const int64_t> shape) {
  return shape.empty() ? "scalar" : separated(shape, "x");
}

std::string list_text(std::span<const int64_t> list) {
  return join("[", separated(list, ", "), "]");
}

Type Type::from(sw_dtype dtype, const int64_t* shape, uint32_t rank) {
  if (rank > SW_MAX_RANK) invalid("rank ", rank, " is above the limit of ", +SW_MAX_RANK);
  if (rank > 0 && shape == nullptr) invalid("the shape is null, but the rank is ", rank);
  Type type{dtype, Ints(shape, shape + rank)};
  type.check();
  return type;
}

void Type::check() const {
  check_dtype(dtype);
  if (rank() > SW_MAX_RANK) invalid("rank ", rank(), " is above the limit of ", +SW_MAX_RANK);
  int64_t size = element_size(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0) invalid("the shape ", shape_text(shape), " has a negative size");
    // An empty tensor still has strides, so its other sizes count.
    if (__builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size) || size > max_bytes) {
      invalid(text(), " is too large: the limit is 2^56 bytes");
    }
  }
}

std::string Type::text() const { return join(dtype_text(dtype), " ", shape_text(shape)); }

}  // namespace samewise::core
