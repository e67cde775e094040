target_sources(samewise_conformance PRIVATE
  comparison.cpp conclusion.cpp diff.cpp disguise.cpp dissection.cpp distance.cpp effect.cpp
  explanation.cpp inquiry.cpp made_up_data.cpp node_bounds.cpp non_finite.cpp overflow.cpp search.cpp
  store.cpp tolerance.cpp)
target_link_libraries(samewise_conformance PUBLIC samewise::onnx)

samewise_add_pytest(diff tests command)
