#include "kernels/engines/onnx/stream.h"

#include "kernels/steps/image/tensor.h"

#include <math.h>
#include <string.h>

#define HALF_NAN 0x7FFFU

static enum status enter(struct stream *stream, struct error *error)
{
    (void)stream, (void)error;
    return STATUS_OK;
}

static void close_stream(struct stream *stream)
{
    (void)stream;
}

static enum status allocate(struct stream *stream, uint64_t size, uint8_t **memory,
                            struct error *error)
{
    return stream->backend->calls->allocate(stream->backend, size, memory, error);
}

static void convert_to_half(uint16_t *to, const float *from, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        to[i] = isnan(from[i]) ? HALF_NAN : half_from_float(from[i]);
}

static enum status gather(struct stream *stream, const struct batch_rows *rows, struct error *error)
{
    (void)stream, (void)error;
    for (uint64_t row = 0; row < rows->row_count; row++) {
        const uint8_t *from = batch_rows_item(rows, row);
        uint8_t *to = rows->batch + row * rows->row_bytes;

        if (!from)
            memset(to, 0, rows->row_bytes);
        else if (rows->conversion == CONVERSION_TO_HALF)
            convert_to_half((uint16_t *)to, (const float *)from, rows->row_bytes / 2);
        else if (rows->conversion == CONVERSION_TO_BOOL)
            for (uint64_t i = 0; i < rows->row_bytes; i++)
                to[i] = from[i] != 0;
        else
            memcpy(to, from, rows->row_bytes);
    }
    return STATUS_OK;
}

static enum status scatter(struct stream *stream, const struct batch_rows *rows,
                           struct error *error)
{
    (void)stream, (void)error;
    for (uint64_t row = 0; row < rows->row_count; row++)
        if (batch_rows_item(rows, row))
            memcpy(rows->items[row], rows->batch + row * rows->row_bytes, rows->row_bytes);
    return STATUS_OK;
}

static enum status wait_for_stream(struct stream *stream, uint64_t soonest_ns, struct error *error)
{
    (void)stream, (void)soonest_ns, (void)error;
    return STATUS_OK;
}

const struct stream_calls cpu_stream_calls = {
    .enter = enter,
    .close = close_stream,
    .allocate = allocate,
    .gather = gather,
    .scatter = scatter,
    .wait = wait_for_stream,
};
