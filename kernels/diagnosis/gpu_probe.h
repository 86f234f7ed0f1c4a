/* Looks for an NVIDIA GPU in the file system, without CUDA. `root` is "" outside tests. */
#ifndef KERNELS_DIAGNOSIS_GPU_PROBE_H
#define KERNELS_DIAGNOSIS_GPU_PROBE_H

#include <stdbool.h>

bool gpu_is_present(const char *root);

#endif
