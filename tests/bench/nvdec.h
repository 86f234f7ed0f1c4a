/* A decoder without cubatch: libavcodec and NVDEC on the process's primary context. It goes round
 * one clip for ever. cameras_onnx.py loads these calls too. */
#ifndef TESTS_BENCH_NVDEC_H
#define TESTS_BENCH_NVDEC_H

#include <stdbool.h>

#pragma GCC visibility push(default)

struct nvdec;

/* Returns NULL after a failure. It lasts as long as the process. */
struct nvdec *nvdec_open(const char *path);

/* Decodes the next frame, and leaves it on the GPU. Returns false after a failure. */
bool nvdec_next(struct nvdec *decoder);

#pragma GCC visibility pop

#endif
