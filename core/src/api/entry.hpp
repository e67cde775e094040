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
    if constexpr (requires { body().detach(); }) {
      result = body().detach();
    } else {
      result = body().release();
    }
  });
}

// For a function that gives a list. The body returns a span of it.
template <class Item, class Body>
sw_status api_list(const Item** out, const char* name, uint64_t* out_count, Body&& body) noexcept {
  return api_call([&] {
    need(out, name);
    need(out_count, "out_count");
    const auto list = body();
    *out = list.data();
    *out_count = list.size();
  });
}

}  // namespace samewise::core
