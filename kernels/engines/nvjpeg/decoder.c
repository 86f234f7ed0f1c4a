#include "kernels/engines/nvjpeg/decoder.h"

#include "proto/bounds.h"

#define PINNED_BYTES_MAX (256 * MIB)

/* A state of the hardware backend takes this much, apart from its slots. */
#define HARDWARE_STATE_BYTES (8 * MIB)

/* The CUDA path takes about this much, apart from what depends on the files. It reads Huffman codes
 * on the host, into pinned memory, unless it has more files than this. */
#define CUDA_STATE_BYTES (20 * MIB)
#define HOST_HUFFMAN_FILES 50U

void decoder_init(struct jpeg_decoder *decoder, struct backend *backend,
                  const struct nvjpeg *nvjpeg, bool uses_hardware)
{
    /* The hardware needs one short kernel for each file, and is idle while that kernel waits. */
    *decoder = (struct jpeg_decoder){.nvjpeg = nvjpeg,
                                     .stream.is_urgent = uses_hardware,
                                     .uses_hardware = uses_hardware,
                                     .device = {.backend = backend, .stream = &decoder->stream},
                                     .pinned = {.backend = backend,
                                                .stream = &decoder->stream,
                                                .is_pinned = true,
                                                .limit_bytes = PINNED_BYTES_MAX}};
}

static enum status failure_to_start(nvjpegStatus_t result, struct error *error)
{
    return failure(
        error, result == NVJPEG_STATUS_ALLOCATOR_FAILURE ? STATUS_NO_MEMORY : STATUS_UNSUPPORTED,
        "nvJPEG does not start on this GPU: its status is %d", (int)result);
}

enum status decoder_enter(struct jpeg_decoder *decoder, struct error *error)
{
    /* The lanes overlap each other, so nvJPEG's own pipeline would only double the slots. */
    const unsigned flags = NVJPEG_FLAGS_BITSTREAM_STRICT | NVJPEG_FLAGS_HW_DECODE_NO_PIPELINE |
                           NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION;
    nvjpegDevAllocatorV2_t device = {pool_malloc_hook, pool_free_hook, &decoder->device};
    nvjpegPinnedAllocatorV2_t pinned = {pool_malloc_hook, pool_free_hook, &decoder->pinned};
    nvjpegHandle_t handle = NULL;
    unsigned engines = 0;
    unsigned cores = 0;

    if (stream_enter(&decoder->stream, decoder->device.backend, error))
        return error_status(error);
    if (decoder->handle)
        return STATUS_OK;

    nvjpegStatus_t result = decoder->nvjpeg->CreateExV2(
        decoder->uses_hardware ? NVJPEG_BACKEND_HARDWARE : NVJPEG_BACKEND_GPU_HYBRID, &device,
        &pinned, flags, &handle);
    if (!result && decoder->uses_hardware) {
        result = decoder->nvjpeg->GetHardwareDecoderInfo(handle, &engines, &cores);
        if (result)
            (void)decoder->nvjpeg->Destroy(handle);
    }
    if (result)
        return failure_to_start(result, error);
    decoder->handle = handle;
    decoder->slot_count = (unsigned)max_u64(1, (uint64_t)engines * cores);
    return STATUS_OK;
}

/* Nothing can be done about an object that cannot be destroyed. Its blocks stay counted. */
void decoder_empty(struct jpeg_decoder *decoder)
{
    if (decoder->state)
        (void)decoder->nvjpeg->JpegStateDestroy(decoder->state);
    decoder->state = NULL;
    decoder->ready_count = 0;
    decoder->slots = (struct slot_use){0};
    (void)pool_count_outside(&decoder->device, 0);
    pool_trim(&decoder->device);
}

void decoder_close(struct jpeg_decoder *decoder)
{
    decoder_empty(decoder);
    if (decoder->handle)
        (void)decoder->nvjpeg->Destroy(decoder->handle);
    decoder->handle = NULL;
    pool_trim(&decoder->device);
    pool_trim(&decoder->pinned);
    stream_close(&decoder->stream);
}

bool decoder_agrees(const struct jpeg_decoder *decoder, const struct jpeg_file *file)
{
    const struct image_header *header = &file->item->header;
    nvjpegChromaSubsampling_t subsampling = NVJPEG_CSS_UNKNOWN;
    int widths[NVJPEG_MAX_COMPONENT] = {0};
    int heights[NVJPEG_MAX_COMPONENT] = {0};
    int channels = 0;

    return !decoder->nvjpeg->GetImageInfo(decoder->handle, file->copy.bytes, file->copy.size,
                                          &channels, &subsampling, widths, heights) &&
           subsampling != NVJPEG_CSS_UNKNOWN && channels == header->channels &&
           widths[0] == (int)stored_width(header) && heights[0] == (int)stored_height(header);
}

/* The size of the picture's planes, with sides that are padded to these multiples. */
static uint64_t planes_bytes(const struct jpeg_file *file, uint64_t columns, uint64_t rows)
{
    const struct image_header *header = &file->item->header;
    const uint64_t luma =
        round_up(stored_width(header), columns) * round_up(stored_height(header), rows);

    return luma + (header->channels - 1U) * luma / file->copy.across / file->copy.down;
}

/* The hardware backend does not use the allocator hooks. So its memory is estimated before it is
 * taken, as if every slot that is used had held the largest picture and the largest file. This adds
 * the files to `use`, and returns the estimate. */
static uint64_t use_slots(struct slot_use *use, const struct jpeg_decoder *decoder,
                          const struct jpeg_file *files, unsigned count)
{
    use->count = (unsigned)max_u64(use->count, min_u64(count, decoder->slot_count));
    for (unsigned i = 0; i < count; i++) {
        use->picture_bytes = max_u64(use->picture_bytes, planes_bytes(&files[i], 256, 64));
        use->file_bytes = max_u64(use->file_bytes, files[i].copy.size);
    }
    return HARDWARE_STATE_BYTES + use->count * (round_up(use->picture_bytes, SLAB_GRANULE_BYTES) +
                                                round_up(2 * use->file_bytes, SLAB_GRANULE_BYTES));
}

bool decoder_could_fit(const struct jpeg_decoder *decoder, const struct jpeg_file *files,
                       unsigned count, uint64_t more_bytes)
{
    const bool is_on_host = count <= HOST_HUFFMAN_FILES;
    const uint64_t limit = decoder->device.limit_bytes;
    struct slot_use use = {0};
    uint64_t bytes = 0;

    if (decoder->uses_hardware)
        return use_slots(&use, decoder, files, count) + more_bytes <= limit;
    for (const struct jpeg_file *file = files; file < files + count; file++)
        bytes += is_on_host ? 2 * planes_bytes(file, 16, 16)
                            : 3 * planes_bytes(file, 16, 16) + 6 * file->copy.size + MIB;
    return CUDA_STATE_BYTES + bytes + more_bytes <= limit &&
           (!is_on_host || bytes <= PINNED_BYTES_MAX / 4);
}

static nvjpegStatus_t create_state(struct jpeg_decoder *decoder)
{
    nvjpegJpegState_t state = decoder->state;
    const nvjpegStatus_t result =
        state ? NVJPEG_STATUS_SUCCESS : decoder->nvjpeg->JpegStateCreate(decoder->handle, &state);

    if (!result)
        decoder->state = state;
    return result;
}

enum status decoder_make_state(struct jpeg_decoder *decoder, struct error *error)
{
    const nvjpegStatus_t result = pool_count_outside(&decoder->device, HARDWARE_STATE_BYTES)
                                      ? create_state(decoder)
                                      : NVJPEG_STATUS_ALLOCATOR_FAILURE;

    if (!result)
        return STATUS_OK;
    decoder_empty(decoder);
    return failure_to_start(result, error);
}

static nvjpegStatus_t make_ready(struct jpeg_decoder *decoder, unsigned count, unsigned channels)
{
    const nvjpegStatus_t result = create_state(decoder);

    if (result || (count == decoder->ready_count && channels == decoder->ready_channels))
        return result;
    return decoder->nvjpeg->DecodeBatchedInitialize(decoder->handle, decoder->state, (int)count, 1,
                                                    channels == 1 ? NVJPEG_OUTPUT_Y
                                                                  : NVJPEG_OUTPUT_RGBI);
}

static nvjpegStatus_t start(struct jpeg_decoder *decoder, const struct jpeg_file *files,
                            unsigned count, bool of_blanks)
{
    const uint8_t channels = files[0].item->header.channels;
    const uint8_t *bytes[ENGINE_ITEMS_MAX];
    size_t sizes[ENGINE_ITEMS_MAX];
    nvjpegImage_t images[ENGINE_ITEMS_MAX];

    if (decoder->uses_hardware) {
        struct slot_use use = decoder->slots;

        if (!pool_count_outside(&decoder->device, use_slots(&use, decoder, files, count)))
            return NVJPEG_STATUS_ALLOCATOR_FAILURE;
        decoder->slots = use;
    }
    for (unsigned i = 0; i < count; i++) {
        const struct jpeg_copy *copy = of_blanks ? &files[i].blank : &files[i].copy;

        bytes[i] = copy->bytes;
        sizes[i] = copy->size;
        images[i] =
            (nvjpegImage_t){.channel = {files[i].item->out},
                            .pitch = {(size_t)channels * stored_width(&files[i].item->header)}};
    }

    nvjpegStatus_t result = make_ready(decoder, count, channels);
    if (!result)
        result = decoder->nvjpeg->DecodeBatched(decoder->handle, decoder->state, bytes, sizes,
                                                images, decoder->stream.stream);
    decoder->ready_count = result ? 0 : count;
    decoder->ready_channels = channels;
    return result;
}

enum status decoder_start(struct jpeg_decoder *decoder, const struct jpeg_file *files,
                          unsigned count, bool of_blanks, struct error *error)
{
    decoder->device.has_refused = decoder->pinned.has_refused = false;

    const nvjpegStatus_t result = start(decoder, files, count, of_blanks);
    if (result == NVJPEG_STATUS_ALLOCATOR_FAILURE || decoder->device.has_refused ||
        decoder->pinned.has_refused)
        return failure(error, STATUS_NO_MEMORY, "there is too little memory");
    return result ? failure(error, STATUS_UNSUPPORTED, "it fails with status %d", (int)result)
                  : STATUS_OK;
}
