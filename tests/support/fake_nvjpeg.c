/* Takes the place of nvJPEG and of the engine's CUDA code, so that the rest of the engine can be
 * tested on the CPU backend. libjpeg decodes the files. Like the real hardware backend, the fake
 * one uses no hooks, and leaves a slot as it was if the file's scan runs out of data. */
#include "kernels/engines/nvjpeg/library.h"
#include "kernels/engines/nvjpeg/stream.h"
#include "tests/support/check.h"
#include "tests/support/jpeg_files.h"

#define SLOTS 7U

struct nvjpegHandle {
    bool is_hardware;
    nvjpegDevAllocatorV2_t device;
};

struct buffer {
    void *bytes;
    size_t size;
};

struct nvjpegJpegState {
    nvjpegHandle_t handle;
    unsigned count;
    struct buffer device;
    struct buffer slots[SLOTS];
};

/* This flag is set from the start of a decode until the lane has waited for the stream. */
static _Thread_local bool is_decoding;

#define BAD_JPEG ((nvjpegStatus_t)3)

static nvjpegStatus_t create(nvjpegBackend_t backend, nvjpegDevAllocatorV2_t *device,
                             nvjpegPinnedAllocatorV2_t *pinned, unsigned flags,
                             nvjpegHandle_t *handle)
{
    (void)pinned, (void)flags;
    *handle = required(malloc(sizeof **handle));
    **handle = (struct nvjpegHandle){backend == NVJPEG_BACKEND_HARDWARE, *device};
    return NVJPEG_STATUS_SUCCESS;
}

static nvjpegStatus_t destroy(nvjpegHandle_t handle)
{
    free(handle);
    return NVJPEG_STATUS_SUCCESS;
}

static nvjpegStatus_t count_decoders(nvjpegHandle_t handle, unsigned *engines, unsigned *cores)
{
    (void)handle;
    *engines = SLOTS;
    *cores = 1;
    return NVJPEG_STATUS_SUCCESS;
}

static nvjpegStatus_t create_state(nvjpegHandle_t handle, nvjpegJpegState_t *state)
{
    *state = required(calloc(1, sizeof **state));
    (*state)->handle = handle;
    return NVJPEG_STATUS_SUCCESS;
}

static void free_device(nvjpegJpegState_t state)
{
    const nvjpegDevAllocatorV2_t *hooks = &state->handle->device;

    if (state->device.bytes)
        (void)hooks->dev_free(hooks->dev_ctx, state->device.bytes, state->device.size, NULL);
    state->device = (struct buffer){0};
}

static nvjpegStatus_t destroy_state(nvjpegJpegState_t state)
{
    free_device(state);
    for (unsigned i = 0; i < SLOTS; i++)
        free(state->slots[i].bytes);
    free(state);
    return NVJPEG_STATUS_SUCCESS;
}

static nvjpegStatus_t describe(nvjpegHandle_t handle, const uint8_t *bytes, size_t size,
                               int *channels, nvjpegChromaSubsampling_t *subsampling, int *widths,
                               int *heights)
{
    struct image_header header;
    struct error error;

    (void)handle;
    if (image_header_read(&header, bytes, size, &error))
        return BAD_JPEG;
    *channels = header.channels;
    *subsampling = 0;
    *widths = (int)header.width;
    *heights = (int)header.height;
    return NVJPEG_STATUS_SUCCESS;
}

static nvjpegStatus_t prepare(nvjpegHandle_t handle, nvjpegJpegState_t state, int count,
                              int threads, nvjpegOutputFormat_t format)
{
    (void)handle, (void)threads, (void)format;
    state->count = (unsigned)count;
    return NVJPEG_STATUS_SUCCESS;
}

static nvjpegStatus_t decode(nvjpegHandle_t handle, nvjpegJpegState_t state,
                             const uint8_t *const *bytes, const size_t *sizes,
                             nvjpegImage_t *images, cudaStream_t stream)
{
    size_t needed = 0; /* This is more than the engine expects, so that some allocations fail. */

    is_decoding = true;
    for (unsigned i = 0; i < state->count && !handle->is_hardware; i++)
        needed += 50 * sizes[i];
    if (needed > state->device.size) {
        free_device(state);
        if (handle->device.dev_malloc(handle->device.dev_ctx, &state->device.bytes, needed, stream))
            return NVJPEG_STATUS_ALLOCATOR_FAILURE;
        state->device.size = needed;
    }
    for (unsigned i = 0; i < state->count; i++) {
        struct test_jpeg file = {(uint8_t *)bytes[i], sizes[i], {0}};
        struct buffer *slot = &state->slots[i % SLOTS];
        struct error error;

        if (image_header_read(&file.header, file.bytes, file.size, &error))
            return BAD_JPEG;

        const size_t size = images[i].pitch[0] * file.header.height;
        uint8_t *picture =
            handle->is_hardware ? test_jpeg_read_leniently(&file) : test_jpeg_read(&file);
        if (!picture && !handle->is_hardware)
            return BAD_JPEG;
        if (picture || slot->size < size) {
            free(slot->bytes);
            *slot = (struct buffer){picture ? picture : required(calloc(1, size)), size};
        }
        memcpy(images[i].channel[0], slot->bytes, size);
    }
    return NVJPEG_STATUS_SUCCESS;
}

enum status nvjpeg_load(struct nvjpeg *nvjpeg, struct error *error)
{
    (void)error;
    *nvjpeg = (struct nvjpeg){.CreateExV2 = create,
                              .Destroy = destroy,
                              .GetHardwareDecoderInfo = count_decoders,
                              .JpegStateCreate = create_state,
                              .JpegStateDestroy = destroy_state,
                              .GetImageInfo = describe,
                              .DecodeBatchedInitialize = prepare,
                              .DecodeBatched = decode};
    return STATUS_OK;
}

enum status nvjpeg_find(struct nvjpeg_version *version, struct error *error)
{
    (void)error;
    *version = (struct nvjpeg_version){0};
    return STATUS_OK;
}

enum status stream_enter(struct lane_stream *stream, struct backend *backend, struct error *error)
{
    (void)error;
    stream->stream = (struct CUstream_st *)backend;
    return STATUS_OK;
}

void stream_close(struct lane_stream *stream)
{
    stream->stream = NULL;
}

enum status stream_wait(const struct lane_stream *stream, struct error *error)
{
    (void)stream, (void)error;
    is_decoding = false;
    return STATUS_OK;
}

static enum status check_may_queue(const struct lane_stream *stream, struct error *error)
{
    return stream->polls && is_decoding
               ? failure(error, STATUS_DEVICE, "work was queued behind nvJPEG's")
               : STATUS_OK;
}

enum status stream_gather(const struct lane_stream *stream, const struct gather *gather,
                          struct error *error)
{
    for (size_t i = 0; i < gather->count; i++)
        memcpy(gather->to + i * gather->stride, gather->from[i], gather->sizes[i]);
    return check_may_queue(stream, error);
}

enum status stream_turn(const struct lane_stream *stream, uint8_t *picture, uint8_t *scratch,
                        const struct image_header *header, struct error *error)
{
    memcpy(scratch, picture, (size_t)header->width * header->height * header->channels);
    test_jpeg_turn(picture, scratch, header);
    return check_may_queue(stream, error);
}

uint8_t *pinned_allocate(struct backend *backend, uint64_t size)
{
    (void)backend;
    return malloc(size);
}

void pinned_release(struct backend *backend, uint8_t *host, uint64_t size)
{
    (void)backend, (void)size;
    free(host);
}
