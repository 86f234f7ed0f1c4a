#include "kernels/compiler/toolkit.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#ifdef CUBATCH_CUDA_MAJOR
/* Only this version is tried, because the driver may be too old for a later toolkit's code. */
static const unsigned versions[] = {CUBATCH_CUDA_MAJOR};
#else
static const unsigned versions[] = {13, 12};
#define CUBATCH_CUDA_ROOT "/usr/local/cuda"
#endif

enum status toolkit_open(const char *name, void **library, struct error *error)
{
    static const char *const folders[] = {"", CUBATCH_CUDA_ROOT "/lib64/",
                                          CUBATCH_CUDA_ROOT "/lib/", "/usr/local/cuda/lib64/"};
    char path[PATH_MAX];

    for (size_t version = 0; version < sizeof versions / sizeof versions[0]; version++) {
        for (size_t folder = 0; folder < sizeof folders / sizeof folders[0]; folder++) {
            (void)snprintf(path, sizeof path, "%slib%s.so.%u", folders[folder], name,
                           versions[version]);
            *library = dlopen(path, RTLD_NOW);
            if (*library)
                return STATUS_OK;
        }
    }
    return failure(error, STATUS_UNSUPPORTED,
                   "the daemon cannot compile this, as it finds no lib%s.so.%u: install the CUDA "
                   "toolkit where it runs, or load a cubin",
                   name, versions[0]);
}

bool toolkit_find(void *library, const char *name, void *call)
{
    void *address = dlsym(library, name);

    memcpy(call, &address, sizeof address);
    return address != NULL;
}

void toolkit_keep_log(struct compiled *result, const char *log, bool failed)
{
    static const char *const marks[] = {": error", "error ", "error:", "fatal"};
    const char *line = NULL;

    (void)snprintf(result->log, sizeof result->log, "%s", log);
    if (!failed)
        return;
    for (size_t i = 0; i < sizeof marks / sizeof marks[0] && !line; i++)
        line = strstr(log, marks[i]);
    line = line ? line : log;
    while (line > log && line[-1] != '\n')
        line--;
    (void)failure(&result->error, STATUS_BAD_KERNEL, "%.*s", (int)strcspn(line, "\n"), line);
    if (!*log)
        (void)failure(&result->error, STATUS_BAD_KERNEL, "the compiler failed, and gave no reason");
}
