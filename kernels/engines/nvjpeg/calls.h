/* The calls of nvJPEG that we use, without their prefix. Each returns an nvjpegStatus_t. The test
 * `nvjpeg_header` compares them with the library's header. */
#ifndef KERNELS_ENGINES_NVJPEG_CALLS_H
#define KERNELS_ENGINES_NVJPEG_CALLS_H

#define NVJPEG_CALLS(X)                                                                            \
    X(GetProperty, libraryPropertyType, int *)                                                     \
    X(CreateExV2, nvjpegBackend_t, nvjpegDevAllocatorV2_t *, nvjpegPinnedAllocatorV2_t *,          \
      unsigned, nvjpegHandle_t *)                                                                  \
    X(Destroy, nvjpegHandle_t)                                                                     \
    X(GetHardwareDecoderInfo, nvjpegHandle_t, unsigned *, unsigned *)                              \
    X(JpegStateCreate, nvjpegHandle_t, nvjpegJpegState_t *)                                        \
    X(JpegStateDestroy, nvjpegJpegState_t)                                                         \
    X(GetImageInfo, nvjpegHandle_t, const unsigned char *, size_t, int *,                          \
      nvjpegChromaSubsampling_t *, int *, int *)                                                   \
    X(DecodeBatchedInitialize, nvjpegHandle_t, nvjpegJpegState_t, int, int, nvjpegOutputFormat_t)  \
    X(DecodeBatched, nvjpegHandle_t, nvjpegJpegState_t, const unsigned char *const *,              \
      const size_t *, nvjpegImage_t *, cudaStream_t)

#endif
