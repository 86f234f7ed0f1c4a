#include "kernels/engines/nvjpeg/group.h"

#include "proto/bounds.h"

_Static_assert(ENGINE_ITEMS_MAX <= GATHER_RUNS_MAX, "every file has a tail");

/* After this many groups have had no room in the hardware's state, it is replaced. */
#define REFUSALS_MAX 256U

void jpeg_pass_on(struct engine_item *item, const char *cause)
{
    (void)failure(&item->error, STATUS_UNSUPPORTED, "nvJPEG does not decode this file: %s", cause);
}

bool jpeg_is_cancelled(struct engine_item *item)
{
    return atomic_load(&item->must_stop) &&
           failure(&item->error, STATUS_CANCELLED, "the job was cancelled");
}

static uint64_t picture_bytes(const struct image_header *header)
{
    return (uint64_t)header->width * header->height * header->channels;
}

static enum status fetch_tails(const struct lane_stream *stream, const struct jpeg_file *files,
                               unsigned count, uint8_t *tails, struct error *error)
{
    struct gather gather = {.to = tails, .stride = TAIL_BYTES_MAX, .count = count};

    for (unsigned i = 0; i < count; i++) {
        const struct tail tail = guard_find_tail(files[i].guard, &files[i].item->header);

        gather.from[i] = files[i].item->out + tail.offset;
        gather.sizes[i] = (uint8_t)tail.size;
    }
    return stream_gather(stream, &gather, error);
}

/* `tails` is NULL if the files have no guard. */
static enum status start_work(struct jpeg_decoder *decoder, const struct jpeg_file *files,
                              unsigned count, uint8_t *scratch, uint8_t *tails, struct error *error)
{
    const struct lane_stream *stream = &decoder->stream;

    if ((files->guard == GUARD_BLANK &&
         (decoder_start(decoder, files, count, true, error) || stream_wait(stream, error))) ||
        decoder_start(decoder, files, count, false, error) ||
        (stream->polls && stream_wait(stream, error)) ||
        (tails && fetch_tails(stream, files, count, tails, error)))
        return error_status(error);
    for (unsigned i = 0; i < count; i++) {
        const struct engine_item *item = files[i].item;

        if (item->header.orientation > 1 &&
            stream_turn(stream, item->out, scratch, &item->header, error))
            return error_status(error);
    }
    return STATUS_OK;
}

static enum status try_group(struct jpeg_decoder *decoder, const struct jpeg_file *files,
                             unsigned count, struct error *error)
{
    const bool has_guard = files->guard != GUARD_NONE;
    uint64_t scratch_bytes = 0;

    for (unsigned i = 0; i < count; i++)
        if (files[i].item->header.orientation > 1)
            scratch_bytes = max_u64(scratch_bytes, picture_bytes(&files[i].item->header));
    if (!decoder_could_fit(decoder, files, count, round_up(scratch_bytes, SLAB_GRANULE_BYTES)))
        return failure(error, STATUS_UNSUPPORTED, "it needs more memory than a lane may have");

    uint8_t *scratch = scratch_bytes ? pool_take(&decoder->device, scratch_bytes) : NULL;
    uint8_t *tails = has_guard ? pool_take(&decoder->pinned, count * TAIL_BYTES_MAX) : NULL;
    enum status status = (scratch_bytes && !scratch) || (has_guard && !tails)
                             ? failure(error, STATUS_NO_MEMORY, "there is too little memory")
                             : start_work(decoder, files, count, scratch, tails, error);

    if (stream_wait(&decoder->stream, error))
        status = error->status = STATUS_DEVICE;
    for (unsigned i = 0; i < count && tails && !status; i++)
        if (guard_shows(files[i].guard, &files[i].item->header, tails + i * TAIL_BYTES_MAX))
            jpeg_pass_on(files[i].item, "its coded data may end early");
    pool_give_back(&decoder->device, scratch);
    pool_give_back(&decoder->pinned, tails);
    return status;
}

/* A state is slow to make. But the CUDA path's cannot be trusted after a failed allocation, and the
 * hardware's may have slots so large that they keep out a file, or keep all groups small. Returns
 * whether that gave any memory back. */
static bool make_room(struct jpeg_decoder *decoder, unsigned count)
{
    const uint64_t held_bytes = decoder->device.held_bytes;

    if (!decoder->uses_hardware || count == 1 || ++decoder->slots.refusals >= REFUSALS_MAX)
        decoder_empty(decoder);
    return decoder->device.held_bytes < held_bytes;
}

static unsigned drop_cancelled(struct jpeg_file *files, unsigned count)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < count; i++)
        if (!jpeg_is_cancelled(files[i].item))
            files[kept++] = files[i];
    return kept;
}

/* nvJPEG gives one status for a call. So after a failure it gets half as many files, until they fit
 * in memory or the bad file is alone. */
void jpeg_decode_group(struct jpeg_decoder *decoder, struct jpeg_file *files, unsigned count)
{
    /* A blank guards only the next file in its slot. */
    uint64_t most = count && files->guard == GUARD_BLANK ? decoder->slot_count : count;
    uint64_t next = most;
    bool is_retry = false;
    struct error error;

    while ((count = drop_cancelled(files, count))) {
        const unsigned size = (unsigned)min_u64(next, count);
        const enum status status = try_group(decoder, files, size, &error);
        const bool has_more_room = status == STATUS_NO_MEMORY && make_room(decoder, size);

        if (status == STATUS_DEVICE)
            break;
        if (status && (size > 1 || (has_more_room && !is_retry))) {
            next = (size + 1) / 2;
            most = status == STATUS_NO_MEMORY && size > 1 ? next : most;
            is_retry = size == 1;
            continue;
        }
        if (status)
            jpeg_pass_on(files[0].item, error.message);
        files += size;
        count -= size;
        next = min_u64(most, 2 * next);
        is_retry = false;
    }
    for (unsigned i = 0; i < count; i++)
        files[i].item->error = error;
}
