add_subdirectory(reference)
add_subdirectory(onednn)
add_subdirectory(cuda)
