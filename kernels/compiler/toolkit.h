/* The toolkit's compilers. They are large and optional, so they are loaded when they are needed.
 * Their few calls are declared where they are used, so a build without the toolkit has them too. */
#ifndef KERNELS_COMPILER_TOOLKIT_H
#define KERNELS_COMPILER_TOOLKIT_H

#include "kernels/compiler/compile.h"

/* The oldest that every supported toolkit knows. */
#define ANY_ARCHITECTURE 75U

/* Opens libNAME of the daemon's CUDA version. */
enum status toolkit_open(const char *name, void **library, struct error *error);

/* `call` is the address of a function pointer. */
bool toolkit_find(void *library, const char *name, void *call);

/* Keeps the start of a compiler's log, and makes its first error the result's. */
void toolkit_keep_log(struct compiled *result, const char *log, bool failed);

/* Adds the headers that the daemon has built in, and those beside the library that `source`
 * includes, at any depth. */
enum status headers_gather(struct headers *headers, const char *source, void *library,
                           struct error *error);

enum status nvrtc_prepare(struct compilation *work, struct error *error);
/* Sets `symbol` to the function's, if the compiler knows it by that name. */
enum status nvrtc_compile(const struct compilation *work, struct compiled *result,
                          const uint8_t **image, const char **symbol);

enum status ptx_prepare(struct error *error);
enum status ptx_compile(const struct compilation *work, struct compiled *result,
                        const uint8_t **image);

#endif
