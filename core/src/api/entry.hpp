#pragma once

#include "base/abi_arguments.hpp"
#include "base/float_mode.hpp"

namespace samewise::core {

// Runs the body of a function of the C API.
template <class Body>
sw_status api_call(Body&& body) noexcept {
  const DefaultFloatMode mode;
  return guarded(body);
}

// For a function that makes one object. The body returns a Ref or a unique_ptr to it.
template <class Object, class Body>
sw_status api_make(Object** out, const char* name, Body&& body) noexcept {
  return api_call([&] {
    Object*& result = need(out, name);
    auto made = body();
    if constexpr (requires { made.leak(); }) {
      result = made.leak();
    } else {
      result = made.release();
    }
  });
}

}  // namespace samewise::core
