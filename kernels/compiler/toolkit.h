/* The CUDA toolkit's compilers are large and optional, so they are loaded when they are needed. The
 * few calls that cubatch makes are declared where they are used, so no toolkit header is needed. */
#ifndef KERNELS_COMPILER_TOOLKIT_H
#define KERNELS_COMPILER_TOOLKIT_H

#include "kernels/backend/toolkit_library.h"
#include "kernels/compiler/compile.h"

/* This is the oldest GPU architecture that every supported toolkit knows. */
#define ANY_ARCHITECTURE 75U

/* Opens libNAME of the daemon's CUDA version. */
enum status toolkit_open(const char *name, void **library, struct error *error);

/* Keeps the start of a compiler's log. If it failed, its first error becomes the result's. */
void toolkit_keep_log(struct compiled *result, const char *log, bool failed);

/* Adds the daemon's built-in headers, and each header of the toolkit that `source` includes,
 * directly or not. The toolkit is found from the path of `library`. */
enum status headers_gather(struct headers *headers, const char *source, void *library,
                           struct error *error);

enum status nvrtc_prepare(struct compilation *work, struct error *error);
/* Sets `symbol` to the wanted function's symbol, if the compiler knows a function of that name. */
enum status nvrtc_compile(const struct compilation *work, struct compiled *result,
                          const uint8_t **image, const char **symbol);

enum status ptx_prepare(struct error *error);
enum status ptx_compile(const struct compilation *work, struct compiled *result,
                        const uint8_t **image);

#endif
