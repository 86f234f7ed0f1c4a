/* The ceiling for decoding JPEG: bare nvJPEG, from files in memory to RGB on the device. */
#ifndef TESTS_BENCH_NVJPEG_H
#define TESTS_BENCH_NVJPEG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct jpeg_files {
    const uint8_t *const *bytes;
    const size_t *sizes;
    unsigned count;
};

/* Tries several numbers of threads and sizes of batch, and runs the best for `seconds`. Returns its
 * files a second, or 0 after printing why it failed. Without `uses_hardware` it takes several GiB.
 * Setting up takes about 5 s. It makes a CUDA context, so call it in a process of its own. */
double nvjpeg_ceiling(const struct jpeg_files *files, bool uses_hardware, double seconds);

#endif
