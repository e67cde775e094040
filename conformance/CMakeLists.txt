find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(samewise_conformance STATIC
  case.cpp
  interruption.cpp
  judging.cpp
  numbers.cpp
  open_subject.cpp
  report.cpp
  shards.cpp
  subject.cpp
  suite.cpp
  cases/catalogue.cpp
  cases/contraction.cpp
  cases/control.cpp
  cases/conversion.cpp
  cases/data.cpp
  cases/elementwise.cpp
  cases/gradients.cpp
  cases/movement.cpp
  cases/normalisation.cpp
  cases/onnx_spellings.cpp
  cases/patterns.cpp
  cases/recurrent.cpp
  cases/reduction.cpp
  cases/sampling.cpp
  cases/sweeps.cpp
  cases/windows.cpp
  cases/written.cpp
  causes/casebook.cpp
  causes/circumstances.cpp
  causes/diagnosis.cpp
  causes/direct.cpp
  causes/edits.cpp
  causes/evidence.cpp
  causes/example.cpp
  causes/pieces.cpp
  causes/search.cpp
  causes/unrolling.cpp
  judge/bands.cpp
  judge/compare.cpp
  judge/control.cpp
  judge/elementwise.cpp
  judge/judge.cpp
  judge/monotone.cpp
  judge/norm_gradient.cpp
  judge/norms.cpp
  judge/recurrent.cpp
  judge/softmax.cpp
  judge/sums.cpp
  judge/sweep.cpp
  reports/baseline.cpp
  reports/html.cpp
  reports/json.cpp
  reports/junit.cpp
  reports/markup.cpp
  reports/plots.cpp
  reports/reader.cpp
  reports/repro.cpp
  reports/summary.cpp
  reports/terminal.cpp
  rivals/formulas.cpp
  rivals/fusion.cpp
  rivals/gradients.cpp
  rivals/indexing.cpp
  rivals/integers.cpp
  rivals/norms.cpp
  rivals/precision.cpp
  rivals/rival.cpp
  rivals/rounding.cpp
  rivals/special_values.cpp
  rivals/windows.cpp)
add_library(samewise::conformance ALIAS samewise_conformance)
target_include_directories(samewise_conformance PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(samewise_conformance
  PUBLIC samewise::samewise fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)
# In a unity build GCC takes each source for a header, in which file-local types would be a risk.
target_compile_options(samewise_conformance PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# Only the judge and the making of data take time to run. The rest is long lists, slow to compile.
if(NOT SAMEWISE_SANITIZE)
  get_target_property(sources samewise_conformance SOURCES)
  list(FILTER sources INCLUDE REGEX "^judge/|numbers|cases/data")
  target_compile_options(samewise_conformance PRIVATE -Og)
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O2)
endif()

# Each of these adds its sources to the library.
add_subdirectory(workers)
add_subdirectory(runners)
add_subdirectory(diff)
target_sources(samewise_conformance PRIVATE reports/printable.cpp workers/listing.cpp)

add_subdirectory(mutants)
add_subdirectory(robustness)
samewise_add_pytest(reports reports/tests)

samewise_add_tests(conformance
  SOURCES tests/cases_test.cpp tests/causes_test.cpp tests/control_test.cpp tests/judge_test.cpp
  LIBRARIES samewise::conformance
  NEEDS samewise_plugins)
if(SAMEWISE_TESTS)
  samewise_add_plugin(halving TEST_ONLY tests/halving.c)
  target_link_libraries(samewise_halving PRIVATE m)
  target_compile_definitions(conformance_tests PRIVATE
    CAUSES_PAGE="${PROJECT_SOURCE_DIR}/docs/causes.md")
  set_tests_properties(conformance PROPERTIES COST 300)  # The longest under ASan, so it starts first.
endif()
samewise_add_pytest(conform tests)
