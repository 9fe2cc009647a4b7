# Writes every header under FOLDER into OUTPUT as `{"name", {"text", bytes}},` so that the library carries its own kernels.
file(GLOB_RECURSE headers RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
list(SORT headers)
set(entries "")
foreach(header ${headers})
    file(READ ${FOLDER}/${header} text)
    string(LENGTH "${text}" bytes)  # Counting them at compile time would pass Clang's limit on steps.
    string(APPEND entries "{\"${header}\", {R\"kiln(${text})kiln\", ${bytes}}},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
