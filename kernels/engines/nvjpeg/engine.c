/* The engine that decodes JPEG files on the GPU: with its JPEG hardware, or else with CUDA. */
#include "kernels/engines/nvjpeg/group.h"
#include "proto/bounds.h"
#include "proto/util/clock.h"

#include <stdlib.h>

#define LANES_WANTED 12U /* at most */
#define KEPT_COPIES_BYTES (32 * MIB)

/* Other files go to the CPU. The hardware takes no longer side, and libjpeg does not interpolate
 * the chroma of a narrower picture. */
#define FILE_BYTES_MAX (64 * MIB)
#define SIDE_MAX 16383U
#define WIDTH_MIN 5U

/* From measurements on an H100 and an H200. The first three add up to a file's part of a full batch
 * on one lane. A batch can have 7 photos of 12 megapixels on the hardware, to use all its decoders.
 */
struct tuning {
    uint64_t file_ns;
    uint64_t pixel_ps;
    uint64_t byte_ps;
    uint64_t batch_ns;
    unsigned lanes;
    uint64_t start_ns;
};
static const struct tuning hardware_tuning = {35000, 60, 800, 25 * NS_PER_MS, 6, NS_PER_S / 3};
static const struct tuning cuda_tuning = {20000, 1000, 1500, 25 * NS_PER_MS, 8, 0};

struct lane {
    struct jpeg_decoder decoder;
    uint8_t *copies; /* of the batch's files, and their guards */
    uint64_t copies_bytes;
};

struct jpeg_engine {
    struct engine base;
    struct nvjpeg nvjpeg;
    const struct tuning *tuning;
    struct lane lanes[LANES_WANTED];
};

static bool takes(const struct backend *backend, const struct engine_settings *settings,
                  const struct image_header *header)
{
    return backend->info.backend == BACKEND_CUDA && settings->jpeg_decoder != DECODER_CPU &&
           header->format == IMAGE_JPEG && header->is_plain_jpeg &&
           stored_width(header) >= WIDTH_MIN && header->width <= SIDE_MAX &&
           header->height <= SIDE_MAX;
}

/* Makes the first lane's handle, to learn whether the GPU has such a decoder. */
static enum status init_lanes(struct jpeg_engine *engine, struct backend *backend,
                              bool uses_hardware, struct error *error)
{
    engine->tuning = uses_hardware ? &hardware_tuning : &cuda_tuning;
    for (unsigned i = 0; i < LANES_WANTED; i++)
        decoder_init(&engine->lanes[i].decoder, backend, &engine->nvjpeg, uses_hardware);

    const enum status status = decoder_enter(&engine->lanes[0].decoder, error);
    if (status)
        decoder_close(&engine->lanes[0].decoder);
    return status;
}

/* While another context keeps the GPU busy, ours gets short turns, and each turn costs the other
 * 0.4 ms. In a turn, the hardware finishes one file for each work queue, and a slot needs two turns
 * for a file. So more queues need more lanes, and a batch should fill its last round of slots. */
static void fill_work_queues(struct jpeg_engine *engine, const struct engine_settings *settings)
{
    const unsigned slots = engine->lanes[0].decoder.slot_count;
    const uint64_t wanted = min_u64((2 * settings->work_queues + slots - 1) / slots,
                                    min_u64(LANES_WANTED, settings->core_count * 2 / 3));

    engine->base.lane_count = (unsigned)max_u64(engine->base.lane_count, wanted);
    engine->base.batch_items = (unsigned)min_u64(8 * (uint64_t)slots, ENGINE_ITEMS_MAX);
    for (unsigned i = 0; i < LANES_WANTED; i++)
        engine->lanes[i].decoder.stream.polls = true;
}

static enum status open_engine(struct backend *backend, const struct engine_settings *settings,
                               struct engine **opened, struct error *error)
{
    const bool may_use_hardware = settings->jpeg_decoder == DECODER_HARDWARE;
    struct jpeg_engine *engine = calloc(1, sizeof *engine);
    enum status status = engine ? nvjpeg_load(&engine->nvjpeg, error) : failure_memory(error);

    if (!status) {
        status = init_lanes(engine, backend, may_use_hardware, error);
        if (status == STATUS_UNSUPPORTED && may_use_hardware)
            status = init_lanes(engine, backend, false, error);
    }
    if (status) {
        free(engine);
        return status;
    }
    /* nvJPEG keeps a core busy while a lane runs. The memory is for a full batch. */
    engine->base = (struct engine){.lane_count = (unsigned)min_u64(
                                       engine->tuning->lanes, max_u64(1, settings->core_count / 2)),
                                   .batch_items = ENGINE_ITEMS_MAX,
                                   .batch_ns = engine->tuning->batch_ns,
                                   .wanted_bytes = 256 * MIB,
                                   .start_ns = engine->tuning->start_ns};
    if (engine->tuning == &hardware_tuning && settings->work_queues > WORK_QUEUES_MIN)
        fill_work_queues(engine, settings);
    *opened = &engine->base;
    return STATUS_OK;
}

static uint64_t estimate_ns(const struct engine *engine, const struct image_header *header,
                            uint64_t file_bytes)
{
    const struct tuning *tuning = ((const struct jpeg_engine *)engine)->tuning;
    const uint64_t pixels = (uint64_t)header->width * header->height;

    return tuning->file_ns +
           (pixels * tuning->pixel_ps + min_u64(file_bytes, FILE_BYTES_MAX) * tuning->byte_ps) /
               1000;
}

static void free_copies(struct lane *lane)
{
    free(lane->copies);
    lane->copies = NULL;
    lane->copies_bytes = 0;
}

static enum status reserve_copies(struct lane *lane, const struct engine_batch *batch, bool guards,
                                  struct error *error)
{
    uint64_t size = 1;

    for (const struct engine_item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->file_bytes <= FILE_BYTES_MAX)
            size +=
                item->file_bytes + (guards ? guard_bytes_max(item->file_bytes, &item->header) : 0);
    if (size > lane->copies_bytes) {
        free_copies(lane);
        size = round_up(size, MIB);
        lane->copies = malloc(size);
        lane->copies_bytes = lane->copies ? size : 0;
    }
    return lane->copies ? STATUS_OK : failure_memory(error);
}

/* Copies the item's file to `room`, with its guard. Returns whether nvJPEG is to decode it. */
static bool prepare_file(const struct lane *lane, struct engine_item *item, uint8_t *room,
                         bool guards, struct jpeg_file *file)
{
    *file = (struct jpeg_file){.item = item, .copy.bytes = room};

    const char *cause =
        item->file_bytes > FILE_BYTES_MAX
            ? "it is too large"
            : jpeg_copy_checked(&file->copy, item->file, item->file_bytes, &item->header);
    if (cause || !decoder_agrees(&lane->decoder, file)) {
        jpeg_pass_on(item, cause ? cause : "it finds another picture than the header gave");
        return false;
    }
    file->guard = guards ? guard_choose(&file->copy, &item->header) : GUARD_NONE;
    if (file->guard == GUARD_PADDING)
        guard_pad(&file->copy, &item->header);
    file->blank.bytes = room + file->copy.size;
    if (file->guard == GUARD_BLANK)
        guard_write_blank(&file->blank, &file->copy, &item->header);
    return true;
}

/* Gray and colour files cannot share a call of nvJPEG. */
static void decode_with_channels(struct lane *lane, struct engine_batch *batch, unsigned channels,
                                 bool guards)
{
    struct jpeg_file files[GUARDS][ENGINE_ITEMS_MAX];
    unsigned counts[GUARDS] = {0};
    uint8_t *room = lane->copies;

    for (struct engine_item *item = batch->items; item < batch->items + batch->count; item++) {
        struct jpeg_file file;

        if (item->header.channels == channels && !jpeg_is_cancelled(item) &&
            prepare_file(lane, item, room, guards, &file)) {
            room = file.blank.bytes + file.blank.size;
            files[file.guard][counts[file.guard]++] = file;
        }
    }
    for (unsigned guard = 0; guard < GUARDS; guard++)
        jpeg_decode_group(&lane->decoder, files[guard], counts[guard]);
}

static void decode_batch(struct lane *lane, struct engine_batch *batch)
{
    struct jpeg_decoder *decoder = &lane->decoder;
    const bool guards = decoder->uses_hardware && !batch->trusts_files;
    struct error error = {0};
    const bool is_ready =
        !decoder_enter(decoder, &error) && !reserve_copies(lane, batch, guards, &error);

    for (struct engine_item *item = batch->items; item < batch->items + batch->count; item++) {
        item->decoder = decoder->uses_hardware ? DECODER_HARDWARE : DECODER_CUDA;
        item->error = error;
        if (!is_ready && error.status != STATUS_DEVICE)
            jpeg_pass_on(item, error.message);
    }
    if (is_ready) {
        decode_with_channels(lane, batch, 3, guards);
        decode_with_channels(lane, batch, 1, guards);
    }
}

static enum status start_lane(struct jpeg_decoder *decoder, struct error *error)
{
    return decoder_enter(decoder, error) ? error_status(error) : decoder_make_state(decoder, error);
}

static void run(struct engine *engine, unsigned index, struct engine_batch *batch)
{
    struct lane *lane = &((struct jpeg_engine *)engine)->lanes[index];
    struct pool *device = &lane->decoder.device;

    /* A lane that holds memory has had a batch, so its thread is bound to the device. */
    device->limit_bytes = batch->allowed_bytes;
    if (device->held_bytes > device->limit_bytes)
        pool_trim(device);
    if (device->held_bytes > device->limit_bytes)
        decoder_empty(&lane->decoder);
    if (batch->count)
        decode_batch(lane, batch);
    else if (batch->allowed_bytes)
        batch->start_error.status = start_lane(&lane->decoder, &batch->start_error);
    if (lane->copies_bytes > KEPT_COPIES_BYTES || !batch->allowed_bytes)
        free_copies(lane);
    batch->held_bytes = device->held_bytes;
}

static void close_engine(struct engine *base)
{
    struct jpeg_engine *engine = (struct jpeg_engine *)base;
    struct error unused;

    for (struct lane *lane = engine->lanes; lane < engine->lanes + base->lane_count; lane++) {
        /* What a lost context holds ends with the process. */
        if (lane->decoder.stream.stream &&
            !stream_enter(&lane->decoder.stream, lane->decoder.device.backend, &unused))
            decoder_close(&lane->decoder);
        free_copies(lane);
    }
    free(engine);
}

const struct engine_kind nvjpeg_engine = {.name = "nvjpeg",
                                          .takes = takes,
                                          .open = open_engine,
                                          .estimate_ns = estimate_ns,
                                          .run = run,
                                          .close = close_engine};
