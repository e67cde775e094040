add_executable(samewise_generate generate.cpp)
target_link_libraries(samewise_generate PRIVATE samewise::core)
set_target_properties(samewise_generate PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

# samewise_generate(TARGET KIND FILE) has TARGET wait for the wrappers of that kind.
add_custom_target(samewise_wrappers)
function(samewise_generate target kind file)
  add_custom_command(OUTPUT ${file}
    COMMAND samewise_generate ${kind} ${file}
    DEPENDS samewise_generate samewise_core)
  add_custom_target(samewise_wrappers_${kind} DEPENDS ${file})
  add_dependencies(samewise_wrappers samewise_wrappers_${kind})
  add_dependencies(${target} samewise_wrappers_${kind})
endfunction()
