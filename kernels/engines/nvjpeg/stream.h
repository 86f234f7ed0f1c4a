/* A lane's CUDA stream, and the engine's own work on it. This is all of its CUDA code. */
#ifndef KERNELS_ENGINES_NVJPEG_STREAM_H
#define KERNELS_ENGINES_NVJPEG_STREAM_H

#include "kernels/backend/backend.h"
#include "proto/image_header.h"

#define GATHER_RUNS_MAX 64U

struct lane_stream {
    struct CUstream_st *stream;
    struct CUevent_st *done;
    bool is_urgent; /* Its kernels go before those of models and of heavy steps. */
    /* Work that is queued behind nvJPEG's, even an event, keeps other contexts off the GPU while it
     * waits. If this flag is set, the host queues more only once the stream is empty. */
    bool polls;
};

/* Binds the calling thread to the backend's device. It opens the stream if that is not open. */
enum status stream_enter(struct lane_stream *stream, struct backend *backend, struct error *error);
void stream_close(struct lane_stream *stream);

/* Spins briefly, and then sleeps. A failure means that the context is lost. */
enum status stream_wait(const struct lane_stream *stream, struct error *error);

/* Short runs of device memory, which go to pinned memory, `stride` bytes apart. */
struct gather {
    uint8_t *to;
    uint32_t stride;
    uint32_t count;
    const uint8_t *from[GATHER_RUNS_MAX];
    uint8_t sizes[GATHER_RUNS_MAX];
};

enum status stream_gather(const struct lane_stream *stream, const struct gather *gather,
                          struct error *error);

/* Starts to turn a stored picture upright, in its place. `scratch` has room for a copy of it. */
enum status stream_turn(const struct lane_stream *stream, uint8_t *picture, uint8_t *scratch,
                        const struct image_header *header, struct error *error);

/* Pinned memory that has the same address on the device. It returns NULL if there is none. */
uint8_t *pinned_allocate(struct backend *backend, uint64_t size);
void pinned_release(struct backend *backend, uint8_t *host, uint64_t size);

#endif
