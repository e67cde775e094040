# Builds an example, and tests that it prints what it should.
function(samewise_add_example source expected)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE samewise::samewise)
  samewise_compile_quickly(${name})
  add_dependencies(${name} samewise_backends)
  add_dependencies(samewise_programs ${name})
  if(SAMEWISE_TESTS)
    add_test(NAME example_${name} COMMAND ${name})
    set_tests_properties(example_${name} PROPERTIES
      LABELS native PASS_REGULAR_EXPRESSION "${expected}" FAIL_REGULAR_EXPRESSION "Sanitizer")
  endif()
endfunction()

samewise_add_example(dense_layer.c "y = \\[14, 0\\]")
target_compile_options(dense_layer PRIVATE -pedantic-errors)
samewise_add_example(layout_mixup.cpp "1x-3x508x1.*Is the layout right.*gives 1x1x169x169")
