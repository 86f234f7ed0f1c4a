#include "kernels/backend/toolkit_library.h"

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

unsigned toolkit_major(void)
{
    return versions[0];
}

void *toolkit_load(const char *name)
{
    static const char *const folders[] = {"", CUBATCH_CUDA_ROOT "/lib64/",
                                          CUBATCH_CUDA_ROOT "/lib/", "/usr/local/cuda/lib64/"};
    char path[PATH_MAX];

    for (size_t version = 0; version < sizeof versions / sizeof versions[0]; version++) {
        for (size_t folder = 0; folder < sizeof folders / sizeof folders[0]; folder++) {
            (void)snprintf(path, sizeof path, "%slib%s.so.%u", folders[folder], name,
                           versions[version]);

            void *library = dlopen(path, RTLD_NOW);
            if (library)
                return library;
        }
    }
    return NULL;
}

bool toolkit_find(void *library, const char *name, void *call)
{
    void *address = dlsym(library, name);

    memcpy(call, &address, sizeof address);
    return address != NULL;
}
