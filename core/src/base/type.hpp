// Element types, shapes, and size arithmetic that cannot overflow.
#pragma once

#include <samewise/types.h>

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace samewise::core {

// Holds its first elements in place, so they move with it. A decoder builds and compiles a graph
// for each token, and with std::vector most of that time goes into malloc and free.
template <class T, size_t InPlace>
using SmallVector = boost::container::small_vector<T, InPlace>;

using Ints = SmallVector<int64_t, 5>;
using Dtypes = std::vector<sw_dtype>;

struct DtypeInfo {
  sw_dtype dtype;
  const char* name;
  uint32_t since;  // The op set that brought it.
};

std::span<const DtypeInfo> all_dtypes();
const DtypeInfo* find_dtype(sw_dtype dtype);
// For messages: also describes a number that is no type.
std::string dtype_text(sw_dtype dtype);
void check_dtype(sw_dtype dtype);

inline int64_t element_size(sw_dtype dtype) { return sw_dtype_bits(dtype) / 8; }
inline bool is_signed(sw_dtype dtype) { return sw_dtype_code(dtype) == sw_dtype_code(SW_I8); }
inline bool is_unsigned(sw_dtype dtype) { return sw_dtype_code(dtype) == sw_dtype_code(SW_U8); }
inline bool is_integer(sw_dtype dtype) { return is_signed(dtype) || is_unsigned(dtype); }
inline bool is_float8(sw_dtype dtype) { return dtype == SW_F8E4M3FN || dtype == SW_F8E5M2; }
inline bool is_half(sw_dtype dtype) { return dtype == SW_F16 || dtype == SW_BF16; }
// The floats that have arithmetic, which the 8-bit ones do not.
inline bool is_float(sw_dtype dtype) {
  return is_half(dtype) || dtype == SW_F32 || dtype == SW_F64;
}

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);

// "1x3x224x224", or "scalar".
std::string shape_text(std::span<const int64_t> shape);
// "[0, 2, 1]".
std::string list_text(std::span<const int64_t> list);

struct Type {
  sw_dtype dtype = 0;
  Ints shape;

  // A checked type from the caller's fields.
  static Type from(sw_dtype dtype, const int64_t* shape, uint32_t rank);

  // Refuses an unknown dtype, a negative size, too high a rank, and too many bytes. Past this
  // check, no product of sizes and no byte count overflows.
  void check() const;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t count() const { return sw_element_count(shape.data(), shape.size()); }
  int64_t bytes() const { return count() * element_size(dtype); }
  std::string text() const;
  bool operator==(const Type&) const = default;
};

}  // namespace samewise::core
