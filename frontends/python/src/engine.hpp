// Where and how one model or function runs.
#pragma once

#include <samewise/cpp/stream_pool.hpp>

#include "arrays.hpp"
#include "dlpack.hpp"

namespace samewise::python {

class Engine {
 public:
  Engine(Context context, const std::vector<std::string>& backends, uint32_t threads,
         sw_allow allow);

  const Context& context() const { return context_; }
  const CompileOptions& options() const { return options_; }
  SharedStream* memory() const { return memory_; }  // Null for the host's.
  // With every input and output in the engine's memory.
  CompileOptions options_for(size_t input_count, size_t output_count) const;

  // The engine for arrays in that memory, or in the host's for null. It gives tensors there, and no
  // NumPy arrays. Unless the backends were named, it uses no other device's memory.
  Engine for_arrays(SharedStream* memory) const;
  // Shares a DLPack producer's tensor, which must be in the memory of one of the backends.
  Tensor import_tensor(nb::handle producer, DLPackDevice where) const;

  using Work = std::function<Tensors(const Stream&, const Tensors&)>;
  // Does the work without the GIL, on a stream that no other call is using. `donors` is as
  // CompileOptions::donations.
  nb::list run(const nb::list& arrays, const Work& work, const Ints& donors = {});

 private:
  Context context_;
  CompileOptions options_;
  // Only locked under the GIL, so a fork finds it free.
  std::shared_ptr<samewise::detail::StreamPool> streams_;
  SharedStream* memory_ = nullptr;
  bool gives_tensors_ = false;
};

void bind_engine(nb::module_& module);
void bind_files(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_inlining(nb::module_& module);
void bind_conformance(nb::module_& module);
void bind_models(nb::module_& module);
void bind_programs(nb::module_& module);

}  // namespace samewise::python
