/* What the diagnosis may ask about nvJPEG. The engine itself is in kernels/engines/engine.h. */
#ifndef KERNELS_ENGINES_NVJPEG_NVJPEG_H
#define KERNELS_ENGINES_NVJPEG_NVJPEG_H

#include "proto/util/error.h"

struct nvjpeg_version {
    int major;
    int minor;
    int patch;
};

/* Loads the library, which needs no GPU and makes no context. If the engine could not use it, this
 * fails with STATUS_UNSUPPORTED and says what to install. */
enum status nvjpeg_find(struct nvjpeg_version *version, struct error *error);

#endif
