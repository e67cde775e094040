if(NOT TARGET samewise_python)
  return()
endif()
# A link, so that an edit needs no build.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/keras_samewise
  ${PROJECT_BINARY_DIR}/lib/python/keras_samewise SYMBOLIC)
install(DIRECTORY keras_samewise DESTINATION ${CMAKE_INSTALL_LIBDIR}/python
  PATTERN __pycache__ EXCLUDE)
