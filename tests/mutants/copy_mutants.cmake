# Fills FOLDER with a copy of LIBRARY for each mutant of MANIFEST, and one for its twin.
file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER})
file(STRINGS ${MANIFEST} headings REGEX "^\\[[a-z0-9_]+\\]$")
string(REGEX MATCHALL "[a-z0-9_]+" names "${headings}")
foreach(name IN LISTS names)
  file(COPY_FILE ${LIBRARY} ${FOLDER}/libsamewise_${name}.so)
  file(COPY_FILE ${LIBRARY} ${FOLDER}/libsamewise_${name}_twin.so)
endforeach()
