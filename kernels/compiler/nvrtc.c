/* Compiles CUDA C++ with NVRTC. */
#include "kernels/compiler/toolkit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    int (*version)(int *major, int *minor);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *texts, const char *const *names);
    int (*add_name)(void *program, const char *expression);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*image_size)(void *program, size_t *size);
    int (*image)(void *program, char *image);
    int (*symbol)(void *program, const char *expression, const char **symbol);
    /* From version 12.9, NVRTC has a cache. It must be turned off, because it starts the driver. */
    bool has_cache;
} nvrtc;

/* Returns the program, or NULL, and fills in the log. */
static void *compile(const struct compilation *work, const char *function, struct compiled *result)
{
    const char *options[KERNEL_OPTIONS_MAX + 2];
    char architecture[32];
    unsigned count = 0;
    void *program = NULL;
    size_t size = 0;

    (void)snprintf(architecture, sizeof architecture, "-arch=sm_%u",
                   work->architecture ? work->architecture : ANY_ARCHITECTURE);
    options[count++] = architecture;
    if (nvrtc.has_cache)
        options[count++] = "--no-cache";
    for (unsigned i = 0; i < work->option_count; i++)
        options[count++] = work->options[i];
    if (nvrtc.create(&program, (const char *)work->code, COMPILE_FILE_NAME,
                     (int)work->headers.count, work->headers.texts, work->headers.names) ||
        (*function && nvrtc.add_name(program, function))) {
        toolkit_keep_log(result, "NVRTC cannot take the source", true);
        return NULL;
    }

    const bool failed = nvrtc.compile(program, (int)count, options) != 0;
    char *log = nvrtc.log_size(program, &size) ? NULL : calloc(1, size + 1);
    toolkit_keep_log(result, log && !nvrtc.log(program, log) ? log : "", failed);
    free(log);
    return failed ? NULL : program;
}

enum status nvrtc_prepare(struct compilation *work, struct error *error)
{
    static const struct compilation nothing = {.code = (const uint8_t *)""};
    static struct compiled result;
    void *library = NULL;
    int major = 0;
    int minor = 0;

    if (toolkit_open("nvrtc", &library, error))
        return error_status(error);
    if (!toolkit_find(library, "nvrtcVersion", &nvrtc.version) ||
        !toolkit_find(library, "nvrtcCreateProgram", &nvrtc.create) ||
        !toolkit_find(library, "nvrtcAddNameExpression", &nvrtc.add_name) ||
        !toolkit_find(library, "nvrtcCompileProgram", &nvrtc.compile) ||
        !toolkit_find(library, "nvrtcGetProgramLogSize", &nvrtc.log_size) ||
        !toolkit_find(library, "nvrtcGetProgramLog", &nvrtc.log) ||
        !toolkit_find(library, "nvrtcGetCUBINSize", &nvrtc.image_size) ||
        !toolkit_find(library, "nvrtcGetCUBIN", &nvrtc.image) ||
        !toolkit_find(library, "nvrtcGetLoweredName", &nvrtc.symbol) ||
        nvrtc.version(&major, &minor))
        return failure(error, STATUS_UNSUPPORTED, "the daemon's NVRTC lacks calls that it needs");
    nvrtc.has_cache = major * 100 + minor >= 1209;
    /* NVRTC opens a second library in its first compilation, so one is made while files can be
     * opened. */
    if (!compile(&nothing, "", &result))
        return failure(error, STATUS_UNSUPPORTED, "the daemon's NVRTC does not work: %s",
                       result.error.message);
    return headers_gather(&work->headers, (const char *)work->code, library, error);
}

enum status nvrtc_compile(const struct compilation *work, struct compiled *result,
                          const uint8_t **image, const char **symbol)
{
    void *program = compile(work, work->function, result);
    size_t size = 0;

    if (program && *work->function && nvrtc.symbol(program, work->function, symbol))
        *symbol = work->function;
    /* The name may be a symbol, or a mistake. Compiling without it gives a cubin, whose list of
     * kernels either has the symbol or makes the best error. */
    if (!program && *work->function && !strchr(work->function, '<'))
        program = compile(work, "", result);
    if (!program)
        return error_status(&result->error);

    char *bytes = nvrtc.image_size(program, &size) ? NULL : malloc(size + 1);
    if (!bytes || nvrtc.image(program, bytes)) {
        free(bytes);
        return failure_memory(&result->error);
    }
    *image = (const uint8_t *)bytes;
    result->image_size = size;
    return STATUS_OK;
}
