#pragma once

#include "tests/robustness/faults/sweep.hpp"

namespace samewise::conformance {

// What an out parameter holds before the call.
template <class T>
inline T* const untouched = reinterpret_cast<T*>(0xBAD0);

// The object that a function of the C API makes through its last parameter.
template <class T, class Make, class... Arguments>
std::unique_ptr<T, void (*)(T*)> made(void (*release)(T*), Make make, Arguments... arguments) {
  T* object = untouched<T>;
  may_fail([&] { return make(arguments..., &object); }, [&] { return object == untouched<T>; });
  return {object, release};
}

}  // namespace samewise::conformance
