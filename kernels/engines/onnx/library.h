/* Finds and loads ONNX Runtime, and the CUDA libraries that its provider needs. They stay loaded
 * until the process ends. Each failure is STATUS_UNSUPPORTED, and says what to install. */
#ifndef KERNELS_ENGINES_ONNX_LIBRARY_H
#define KERNELS_ENGINES_ONNX_LIBRARY_H

#include "kernels/engines/onnx/api.h"
#include "proto/util/error.h"

#include <limits.h>

#define ONNX_INSTALL_GPU "pip install 'onnxruntime-gpu[cuda,cudnn]'"

struct onnx_library {
    struct ort_api api;
    char folder[PATH_MAX]; /* It is empty if the library was not found. */
    const char *version;
    void (*throw_bad_alloc)(void); /* from the C++ library that ONNX Runtime uses */

    /* onnx_library_add_cuda sets these, as far as it gets. */
    unsigned cuda_major;  /* that the provider is built for, or 0 if there is no provider */
    size_t cudnn_version; /* such as 91900 */
    /* The provider's own copy of the CUDA runtime has its own last error. */
    int (*take_last_error)(void);
};

/* `path` is the library, or a folder that has it, or empty for the system's. */
enum status onnx_library_load(struct onnx_library *library, const char *path, struct error *error);

/* This makes no context. `driver_version` is as in struct device_info. */
enum status onnx_library_add_cuda(struct onnx_library *library, unsigned driver_version,
                                  struct error *error);

#endif
