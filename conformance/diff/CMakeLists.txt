target_sources(samewise_conformance PRIVATE
  conclusion.cpp diff.cpp disguise.cpp dissection.cpp distance.cpp effect.cpp inquiry.cpp
  search.cpp store.cpp)
target_link_libraries(samewise_conformance PUBLIC samewise::onnx)

samewise_add_pytest(diff tests)
