# Tests of the suite and of the whole stack. Those of the other parts are beside their code.
add_subdirectory(conformance)
add_subdirectory(mutants)
add_subdirectory(robustness)
add_subdirectory(fuzz)
samewise_add_pytest(tree tree)
