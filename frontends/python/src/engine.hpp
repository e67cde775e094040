// Where and how one model or function runs.
#pragma once

#include <samewise/cpp/stream_pool.hpp>

#include "arrays.hpp"

namespace samewise::python {

class Engine {
 public:
  Engine(Context context, const std::vector<std::string>& backends, uint32_t threads,
         sw_allow allow);

  const Context& context() const { return context_; }
  const CompileOptions& options() const { return options_; }

  using Work = std::function<Tensors(const Stream&, const Tensors&)>;
  // Does the work without the GIL, on a stream that no other call is using. `donors` is as
  // CompileOptions::donations.
  nb::list run(const nb::list& arrays, const Work& work, const Ints& donors = {});

 private:
  Context context_;
  CompileOptions options_;
  samewise::detail::StreamPool streams_;  // Only locked under the GIL, so a fork finds it free.
};

void bind_engine(nb::module_& module);
void bind_files(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_conformance(nb::module_& module);
void bind_models(nb::module_& module);
void bind_programs(nb::module_& module);

}  // namespace samewise::python
