// The one place where tinyexr is compiled. In every kind of build, a damaged file must be an error and not an abort.
#ifndef NDEBUG
#define NDEBUG
#endif

#include <zlib.h>

#define TINYEXR_IMPLEMENTATION
#define TINYEXR_USE_MINIZ 0
#include <tinyexr.h>
