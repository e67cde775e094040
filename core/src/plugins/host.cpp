#include <cstdio>
#include <cstdlib>

#include "base/parallel.hpp"
#include "memory/constant.hpp"
#include "plugins/backend.hpp"

namespace samewise::core {
namespace {

void write_log(uint32_t level, const char* text) {
  static const long wanted = [] {
    const char* setting = std::getenv("SAMEWISE_LOG");
    return setting != nullptr ? std::strtol(setting, nullptr, 10) : long{SW_LOG_WARNING};
  }();
  if (level <= wanted && text != nullptr) std::fprintf(stderr, "samewise: %s\n", text);
}

sw_status acquire_constant(Constant* constant, const void** out_data) {
  return guarded([&] {
    if (constant == nullptr || out_data == nullptr) invalid("constant_acquire got a null pointer");
    *out_data = constant->pin();
    constant->retain();
  });
}

void release_constant(Constant* constant) {
  if (constant != nullptr) constant->unpin();
  release(constant);
}

}  // namespace

const sw_host& host_table() {
  static constexpr sw_host table = {
      .struct_size = sizeof(sw_host),
      .abi_major = SW_ABI_MAJOR,
      .abi_minor = SW_ABI_MINOR,
      .fail = set_last_error,
      .log = write_log,
      .parallel_for = parallel_for,
      .constant_id =
          [](const Constant* constant) { return constant != nullptr ? constant->id() : 0; },
      .constant_acquire = acquire_constant,
      .constant_release = release_constant,
      .op_by_id = sw_op_by_id,
  };
  return table;
}

}  // namespace samewise::core
