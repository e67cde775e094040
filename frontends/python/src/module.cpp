// samewise._native. Its types are in samewise/_native.pyi.
#include "engine.hpp"

NB_MODULE(_native, module) {
  using namespace samewise::python;
  // Objects that a daemon thread or a traceback holds at exit are no leak of ours.
  nb::set_leak_warnings(false);
  bind_interpreter(module);
  bind_shared_streams(module);
  bind_arrays(module);
  bind_files(module);
  bind_engine(module);
  bind_graphs(module);
  bind_models(module);
  bind_inlining(module);
  bind_conformance(module);
  bind_programs(module);
}
