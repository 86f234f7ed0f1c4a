/* Loads libnvjpeg. It stays loaded, because it registers code with the CUDA driver. */
#ifndef KERNELS_ENGINES_NVJPEG_LIBRARY_H
#define KERNELS_ENGINES_NVJPEG_LIBRARY_H

#include "kernels/engines/nvjpeg/calls.h"
#include "kernels/engines/nvjpeg/nvjpeg.h"
#include "kernels/engines/nvjpeg/types.h"

struct nvjpeg {
#define X(name, ...) nvjpegStatus_t (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
    NVJPEG_CALLS(X)
#undef X
    struct nvjpeg_version version;
};

enum status nvjpeg_load(struct nvjpeg *nvjpeg, struct error *error);

#endif
