/* The engine that decodes and encodes image files on the CPU, for either backend. */
#include "kernels/engines/engine.h"
#include "kernels/engines/image/codec.h"
#include "kernels/engines/image/encoder.h"
#include "kernels/engines/image/libraries.h"
#include "kernels/engines/image/upright.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* A lane keeps a buffer of up to this size, because new pages cost as much as decoding. */
#define KEPT_BYTES_MAX ((uint64_t)4 << 20)

/* Every file is copied, so its size is limited too: to this much, and more for each pixel. */
#define FILE_BYTES_BASE ((uint64_t)256 << 20)
#define FILE_BYTES_PER_PIXEL 16U

enum purpose {
    FOR_FILE,
    FOR_STORED, /* the picture before it is turned */
    FOR_UPLOAD,
    PURPOSES
};

static_assert(ENCODER_BUFFERS <= PURPOSES, "the encoder uses the same buffers");

struct image_decoders {
    struct engine engine;
    struct backend *backend;
    struct host_buffer buffers[ENGINE_LANES_MAX][PURPOSES];
};

/* Nanoseconds on one core, for a sample of the picture and for a byte of the file. */
static const struct {
    float sample;
    float byte;
} costs[IMAGE_FORMATS] = {
    [IMAGE_JPEG] = {1, 11},  [IMAGE_PNG] = {6, 13}, [IMAGE_WEBP] = {4, 15},
    [IMAGE_BMP] = {1.1F, 0}, [IMAGE_TIFF] = {2, 2}, [IMAGE_GIF] = {3, 8},
};

/* Most JPEG files that are not plain are progressive, and their bytes cost more. */
#define PROGRESSIVE_BYTE_NS 50.0F
#define TURNED_SAMPLE_NS 0.5F

static void release_larger(struct host_buffer *buffers, uint64_t kept_bytes)
{
    for (unsigned i = 0; i < PURPOSES; i++)
        if (buffers[i].size > kept_bytes)
            host_buffer_release(&buffers[i]);
}

static enum status copy_file(struct host_buffer *buffer, struct engine_item *item)
{
    const struct image_header *planned = &item->header;
    uint64_t limit =
        FILE_BYTES_BASE + (uint64_t)planned->width * planned->height * FILE_BYTES_PER_PIXEL;
    struct image_header found;

    if (item->file_bytes > limit)
        return failure(&item->error, STATUS_LIMIT,
                       "the file has %" PRIu64 " bytes, and the limit for a picture of %ux%u is "
                       "%" PRIu64,
                       item->file_bytes, planned->width, planned->height, limit);
    if (!host_buffer_reserve(buffer, item->file_bytes))
        return failure_memory(&item->error);
    memcpy(buffer->bytes, item->file, item->file_bytes);
    if (image_header_read(&found, buffer->bytes, item->file_bytes, &item->error) ||
        found.format != planned->format || found.width != planned->width ||
        found.height != planned->height || found.channels != planned->channels ||
        found.orientation != planned->orientation)
        return failure(&item->error, STATUS_BAD_DATA,
                       "the file changed while its job ran: leave it alone until the job is done");
    return STATUS_OK;
}

static enum status decode_item(struct backend *backend, struct host_buffer *buffers,
                               struct engine_item *item)
{
    const struct image_header *header = &item->header;
    uint64_t size = (uint64_t)header->width * header->height * header->channels;
    bool uploads = backend->info.backend != BACKEND_CPU;
    const struct codec *codec;
    struct decoding decoding = {
        .width = header->orientation < 5 ? header->width : header->height,
        .height = header->orientation < 5 ? header->height : header->width,
        .channels = header->channels,
        .must_stop = &item->must_stop,
        .error = &item->error,
    };

    if (decoding_check_stop(&decoding) || image_codec_load(header->format, &codec, &item->error) ||
        copy_file(&buffers[FOR_FILE], item))
        return error_status(&item->error);

    uint8_t *upright = uploads ? host_buffer_reserve(&buffers[FOR_UPLOAD], size) : item->out;

    decoding.file = (struct image_bytes){buffers[FOR_FILE].bytes, item->file_bytes};
    decoding.pixels =
        header->orientation == 1 ? upright : host_buffer_reserve(&buffers[FOR_STORED], size);
    if (!upright || !decoding.pixels)
        return failure_memory(&item->error);
    if (codec->decode(&decoding))
        return error_status(&item->error);
    if (header->orientation != 1)
        turn_upright(upright, decoding.pixels, header);
    if (uploads)
        return backend->calls->copy_now(backend, item->out, upright, size, &item->error);
    return STATUS_OK;
}

static void run(struct engine *engine, unsigned lane, struct engine_batch *batch)
{
    struct image_decoders *decoders = (struct image_decoders *)engine;

    for (uint32_t i = 0; i < batch->count; i++) {
        struct engine_item *item = &batch->items[i];

        item->decoder = DECODER_CPU;
        item->error.status = (item->encoding.picture ? encoder_run : decode_item)(
            decoders->backend, decoders->buffers[lane], item);
    }
    release_larger(decoders->buffers[lane], batch->count ? KEPT_BYTES_MAX : 0);
    batch->held_bytes = 0;
}

static uint64_t estimate_ns(const struct engine *engine, const struct image_header *header,
                            uint64_t file_bytes)
{
    float samples = (float)header->width * (float)header->height * (float)header->channels;
    float sample_ns =
        costs[header->format].sample + (header->orientation == 1 ? 0 : TURNED_SAMPLE_NS);
    float byte_ns = header->format == IMAGE_JPEG && !header->is_plain_jpeg
                        ? PROGRESSIVE_BYTE_NS
                        : costs[header->format].byte;
    /* A file with more bytes than samples has metadata or later pictures, which are skipped. */
    float coded_bytes = (float)file_bytes < samples ? (float)file_bytes : samples;

    (void)engine;
    return 10000 + file_bytes / 8 + (uint64_t)(samples * sample_ns + coded_bytes * byte_ns);
}

static bool takes(const struct backend *backend, const struct engine_settings *settings,
                  const struct image_header *header)
{
    (void)backend;
    (void)settings;
    (void)header;
    return true;
}

static enum status open_engine(struct backend *backend, const struct engine_settings *settings,
                               struct engine **engine, struct error *error)
{
    struct image_decoders *decoders = calloc(1, sizeof *decoders);
    /* Long files leave one lane free, and should still have every core. */
    unsigned lanes = settings->core_count + 1;

    if (!decoders)
        return failure_memory(error);
    decoders->backend = backend;
    /* Batching saves nothing here, so a batch only spares the hand-over for tiny files. */
    decoders->engine = (struct engine){
        .lane_count = lanes < ENGINE_LANES_MAX ? lanes : ENGINE_LANES_MAX,
        .batch_items = 8,
        .batch_ns = 500000,
    };
    *engine = &decoders->engine;
    return STATUS_OK;
}

static void close_engine(struct engine *engine)
{
    struct image_decoders *decoders = (struct image_decoders *)engine;

    for (unsigned lane = 0; lane < ENGINE_LANES_MAX; lane++)
        release_larger(decoders->buffers[lane], 0);
    free(decoders);
}

const struct engine_kind image_engine = {
    .name = "image",
    .takes = takes,
    .open = open_engine,
    .estimate_ns = estimate_ns,
    .run = run,
    .close = close_engine,
};
