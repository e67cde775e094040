# The kinds of target that the folders define.

# Every shipped backend. Programs that load them depend on this.
add_custom_target(samewise_backends)
# Those, and the workers' programs: all that goes into the plugins' folder.
add_custom_target(samewise_plugins)
add_dependencies(samewise_plugins samewise_backends)
# All that is installed.
add_custom_target(samewise_shipped)
add_dependencies(samewise_shipped samewise_plugins)
# All that a user runs: everything but the tests.
add_custom_target(samewise_programs)
add_dependencies(samewise_programs samewise_shipped)

# samewise_add_plugin(NAME [TEST_ONLY] SOURCES...) builds libsamewise_NAME.so, as the target
# samewise_NAME. A TEST_ONLY plugin goes where core does not look.
function(samewise_add_plugin name)
  cmake_parse_arguments(ARG "TEST_ONLY" "" "" ${ARGN})
  set(target samewise_${name})
  set(exports ${PROJECT_SOURCE_DIR}/plugins/sdk/plugin.map)
  add_library(${target} MODULE ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${target} PRIVATE samewise::plugin)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    LINK_DEPENDS ${exports}
    LIBRARY_OUTPUT_DIRECTORY $<IF:$<BOOL:${ARG_TEST_ONLY}>,${SAMEWISE_TEST_PLUGIN_DIR},${SAMEWISE_PLUGIN_DIR}>)
  if(NOT ARG_TEST_ONLY)
    add_dependencies(samewise_backends ${target})
    set_property(TARGET samewise_backends APPEND PROPERTY PLUGIN_FILES lib${target}.so)
    install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise)
  endif()
endfunction()

# Optimises a target lightly. For code that is slow to compile and takes no time to run.
function(samewise_compile_quickly target)
  if(NOT SAMEWISE_SANITIZE)
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

# samewise_add_tests(NAME SOURCES ... LIBRARIES ... NEEDS ...) builds the Catch2 program NAME_tests
# and registers it as the test NAME. NEEDS lists the plugins' targets that it loads.
function(samewise_add_tests name)
  if(NOT SAMEWISE_TESTS)
    return()
  endif()
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES;NEEDS" ${ARGN})
  set(target ${name}_tests)
  add_executable(${target} ${ARG_SOURCES})
  target_link_libraries(${target} PRIVATE Catch2::Catch2WithMain ${ARG_LIBRARIES})
  target_compile_options(${target} PRIVATE -O0)
  target_compile_definitions(${target} PRIVATE TEST_PLUGIN_DIR="${SAMEWISE_TEST_PLUGIN_DIR}")
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(ARG_NEEDS)
    add_dependencies(${target} ${ARG_NEEDS})
  endif()
  add_test(NAME ${name} COMMAND ${target} --order decl)
  set_tests_properties(${name} PROPERTIES LABELS native TIMEOUT 900)
endfunction()

# samewise_add_pytest(NAME PATH [LABEL]) runs pytest on PATH, with the built programs on the PATH.
# Those with the label "command" also run against the sanitized programs.
function(samewise_add_pytest name path)
  if(NOT SAMEWISE_TESTS OR NOT Python_FOUND)
    return()
  endif()
  set(paths PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
            PYTHONPATH=path_list_prepend:${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python)
  set(arguments ${CMAKE_CURRENT_SOURCE_DIR}/${path})
  # A sanitized build has no Python package.
  if(SAMEWISE_SANITIZE)
    file(GLOB scripts ${arguments}/test_*.py)
    foreach(script IN LISTS scripts)
      file(STRINGS ${script} imports REGEX "^(import|from) samewise")
      if(imports)
        list(APPEND arguments --ignore=${script})
      endif()
    endforeach()
    list(APPEND arguments -m "not python_package")
  endif()
  add_test(NAME ${name} COMMAND Python::Interpreter -B -m pytest -q ${arguments})
  set_tests_properties(${name} PROPERTIES
    LABELS "python;${ARGN}"
    TIMEOUT 900
    ENVIRONMENT SAMEWISE_TEST_PLUGIN_DIR=${SAMEWISE_TEST_PLUGIN_DIR}
    ENVIRONMENT_MODIFICATION "${paths}")
endfunction()

# For tests that throw by the thousand. Each throw leaves frames on the fake stack with which ASan
# finds a use after return. Once that is full, it finds no more, and every call searches all of it:
# a test of seconds then takes minutes.
function(samewise_without_fake_stack)
  set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    ASAN_OPTIONS=string_append::detect_stack_use_after_return=0)
endfunction()

# Adds a line to the summary that ends the configure step.
function(samewise_note text)
  set_property(GLOBAL APPEND PROPERTY SAMEWISE_SUMMARY "${text}")
endfunction()

function(samewise_print_summary)
  get_property(lines GLOBAL PROPERTY SAMEWISE_SUMMARY)
  message(STATUS "Samewise ${PROJECT_VERSION}")
  foreach(line IN LISTS lines)
    message(STATUS "  ${line}")
  endforeach()
endfunction()
