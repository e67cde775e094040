// Working with the Python interpreter: the GIL, signals, exceptions and text.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace samewise::python {

namespace nb = nanobind;

namespace detail {
void call_without_gil(void (*work)(const void*), const void* user);
}

// Does the work while other threads run Python. If a signal's handler raises meanwhile,
// `keep_going` turns false, and that exception replaces whatever the work threw.
template <class Work>
void without_gil(const Work& work) {
  detail::call_without_gil([](const void* user) { (*static_cast<const Work*>(user))(); }, &work);
}

// A Progress, for work inside `without_gil`. Now and then it runs Python's signal handlers.
bool keep_going(uint64_t done = 0, uint64_t total = 0);

// For work inside `without_gil`: takes the GIL for a call. What that raises is as from a signal.
void call_back(const std::function<void()>& call);

// A reference that any thread may drop, with or without the GIL, whatever locks it holds.
std::shared_ptr<const void> kept_alive(nb::handle object);

// Names in files need not be UTF-8.
nb::str text(std::string_view bytes);
nb::tuple texts(const std::vector<std::string>& list);
inline std::string bytes_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void bind_interpreter(nb::module_& module);

}  // namespace samewise::python
