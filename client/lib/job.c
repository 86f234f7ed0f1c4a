/* Between the public structs and the ring's. */
#include "client/lib/connection.h"

#include "proto/format.h"

#include <string.h>

#define X(symbol, number, name, ...) static_assert(CUBATCH_##symbol == (number), name);
FORMAT_TABLE(X)
#undef X
static_assert(CUBATCH_BT709 == (int)MATRIX_BT709 && CUBATCH_FULL_RANGE == (int)RANGE_FULL,
              "colour");
static_assert(sizeof(struct cubatch_stats) == STATS_FIELDS * sizeof(uint64_t), "stats");
static_assert(sizeof((struct cubatch_result *)0)->message == MESSAGE_BYTES, "message");

static bool reserved_is_zero(const struct cubatch_job *job)
{
    uint64_t bits = job->reserved_flags | job->output.reserved;

    for (size_t i = 0; i < PLANES_MAX; i++)
        bits |= job->input[i].reserved;
    for (size_t i = 0; i < sizeof job->reserved / sizeof job->reserved[0]; i++)
        bits |= job->reserved[i];
    return bits == 0;
}

static enum status encode_span(const cubatch *gpu, const void *data, uint64_t size, uint64_t pitch,
                               struct ring_span *span, struct error *error)
{
    const struct region *region = size ? region_find(gpu, data) : NULL;

    *span = (struct ring_span){.size = size, .pitch = pitch};
    if (region) {
        span->region = region->handle;
        span->offset = (uint64_t)((const uint8_t *)data - region->data);
    } else if (size && !data) {
        return failure(error, STATUS_BAD_REQUEST,
                       "an input or output has a size, and its data is NULL");
    }
    return STATUS_OK;
}

enum status job_encode(const cubatch *gpu, const cubatch_pipeline *pipeline,
                       const struct cubatch_job *job, struct ring_job *entry, struct error *error)
{
    struct shape unused;

    if (!pipeline)
        return failure(error, STATUS_BAD_REQUEST, "the job has no pipeline");
    if (pipeline->gpu != gpu)
        return failure(error, STATUS_BAD_HANDLE, "the job's pipeline is another connection's");
    if (!reserved_is_zero(job))
        return failure(error, STATUS_BAD_REQUEST,
                       "the job's reserved fields are set: start the struct as zeros");
    /* The ring's fields are a byte each. Whatever fits them is for the daemon to judge. */
    if ((job->format | job->matrix | job->range) > UINT8_MAX)
        return shape_of_input(&unused, job->format, job->width, job->height, job->matrix,
                              job->range, 0, error);

    memset(entry, 0, offsetof(struct ring_job, spans));
    entry->pipeline = pipeline->handle;
    entry->width = job->width;
    entry->height = job->height;
    entry->format = (uint8_t)job->format;
    entry->matrix = (uint8_t)job->matrix;
    entry->range = (uint8_t)job->range;
    entry->input_spans = job->input[2].data ? 3 : job->input[1].data ? 2 : 1;
    entry->output_spans = !pipeline->makes_record && (job->output.data || job->output.size);
    for (unsigned i = 0; i < entry->input_spans; i++)
        if (encode_span(gpu, job->input[i].data, job->input[i].size, job->input[i].pitch,
                        &entry->spans[i], error))
            return error_status(error);
    if (entry->output_spans)
        return encode_span(gpu, job->output.data, job->output.size, job->output.pitch,
                           &entry->spans[entry->input_spans], error);
    return STATUS_OK;
}

static void result_begin(struct cubatch_result *result, uint64_t tag, uint32_t status)
{
    memset(result, 0, offsetof(struct cubatch_result, message) + 1);
    result->tag = tag;
    result->status = (int32_t)status;
}

void result_decode(struct cubatch_result *result, const struct ring *ring, uint32_t slot,
                   uint64_t tag)
{
    const struct ring_result *outcome = &ring->results[slot];

    result_begin(result, tag, outcome->status);
    if (result->status) {
        ring_read_message(ring, slot, result->message);
        return;
    }
    result->shape.format = outcome->format;
    if (outcome->format < FORMAT_COUNT && format_infos[outcome->format].family == FAMILY_RECORD) {
        memcpy(&result->record, outcome->record, sizeof outcome->record);
    } else {
        result->shape.width = outcome->array.width;
        result->shape.height = outcome->array.height;
        result->shape.channels = outcome->array.channels;
        result->shape.size = outcome->array.size;
    }
}

void result_fail(struct cubatch_result *result, uint64_t tag, const struct error *error)
{
    result_begin(result, tag, (uint32_t)error->status);
    memcpy(result->message, error->message, MESSAGE_BYTES);
}
