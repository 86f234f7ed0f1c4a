/* The types and constants of nvJPEG that we use, under its own names, since many toolkits come
 * without its header. The test `nvjpeg_header` compares them with that header. */
#ifndef KERNELS_ENGINES_NVJPEG_TYPES_H
#define KERNELS_ENGINES_NVJPEG_TYPES_H

#include <stddef.h>

typedef struct CUstream_st *cudaStream_t;
typedef struct nvjpegHandle *nvjpegHandle_t;
typedef struct nvjpegJpegState *nvjpegJpegState_t;

#ifndef __CUDACC__
typedef enum {
    MAJOR_VERSION = 0,
    MINOR_VERSION = 1,
    PATCH_LEVEL = 2,
} libraryPropertyType;
#endif

typedef enum {
    NVJPEG_STATUS_SUCCESS = 0,
    NVJPEG_STATUS_ALLOCATOR_FAILURE = 5,
} nvjpegStatus_t;

typedef enum {
    NVJPEG_BACKEND_GPU_HYBRID = 2,
    NVJPEG_BACKEND_HARDWARE = 3,
} nvjpegBackend_t;

typedef enum {
    NVJPEG_OUTPUT_Y = 2,
    NVJPEG_OUTPUT_RGBI = 5,
} nvjpegOutputFormat_t;

typedef enum {
    NVJPEG_CSS_UNKNOWN = -1,
} nvjpegChromaSubsampling_t;

#define NVJPEG_MAX_COMPONENT 4
#define NVJPEG_FLAGS_HW_DECODE_NO_PIPELINE 1U
#define NVJPEG_FLAGS_BITSTREAM_STRICT 4U
#define NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION 32U

typedef struct {
    unsigned char *channel[NVJPEG_MAX_COMPONENT];
    size_t pitch[NVJPEG_MAX_COMPONENT];
} nvjpegImage_t;

typedef struct {
    int (*dev_malloc)(void *, void **, size_t, cudaStream_t);
    int (*dev_free)(void *, void *, size_t, cudaStream_t);
    void *dev_ctx;
} nvjpegDevAllocatorV2_t;

typedef struct {
    int (*pinned_malloc)(void *, void **, size_t, cudaStream_t);
    int (*pinned_free)(void *, void *, size_t, cudaStream_t);
    void *pinned_ctx;
} nvjpegPinnedAllocatorV2_t;

#endif
