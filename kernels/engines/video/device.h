/* A video's CUDA stream, and its copies of the frames that NVDEC makes. This is all of the engine's
 * CUDA code, and it is called only for the CUDA backend. */
#ifndef KERNELS_ENGINES_VIDEO_DEVICE_H
#define KERNELS_ENGINES_VIDEO_DEVICE_H

#include "kernels/backend/backend.h"
#include "kernels/engines/video/plane_copy.h"

/* These are the first members of libavutil's AVCUDADeviceContext, whose header needs CUDA's. */
struct cuda_handles {
    struct CUctx_st *context;
    struct CUstream_st *stream;
};

/* All zeros is one that has not been entered. */
struct video_device {
    struct cuda_handles handles;
    struct CUevent_st *done;
};

struct video_device_calls {
    /* Binds the calling thread to the backend's device, and makes what is missing. */
    enum status (*enter)(struct video_device *device, struct backend *backend, struct error *error);
    void (*close)(struct video_device *device);
    /* Makes the copies, and waits for the stream. With no copies, it shows if the context is lost.
     */
    enum status (*copy)(const struct video_device *device, const struct plane_copy *copies,
                        unsigned count, struct error *error);
};

extern const struct video_device_calls video_cuda_calls;

#endif
