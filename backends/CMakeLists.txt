add_subdirectory(reference)
add_subdirectory(onednn)
add_subdirectory(openblas)
add_subdirectory(cuda)
