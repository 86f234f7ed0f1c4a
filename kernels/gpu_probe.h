/* What the file system says about NVIDIA GPUs, without CUDA. `root` is "" outside tests. */
#ifndef KERNELS_GPU_PROBE_H
#define KERNELS_GPU_PROBE_H

#include "proto/status.h"

#include <stdbool.h>

bool gpu_is_present(const char *root);

/* Names the first thing found that would keep this process from the GPU. */
enum status gpu_check_access(const char *root, struct error *error);

#endif
