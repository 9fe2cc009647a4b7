# Writes every header under FOLDER into OUTPUT as `{"name", "text"},` so that the library carries its own kernels.
file(GLOB_RECURSE headers RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
list(SORT headers)
set(entries "")
foreach(header ${headers})
    file(READ ${FOLDER}/${header} text)
    string(APPEND entries "{\"${header}\", R\"kiln(${text})kiln\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
