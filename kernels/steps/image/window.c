#include "kernels/steps/image/window.h"

#include "kernels/steps/step.h"

#include <string.h>

/* A strip is wider than any window, so the pixels that its border mirrors are in the strip. */
#define STRIP_PIXELS 512U
#define CHANNELS_MAX 3U

/* A unit is one tap for one sample. Each sample and each row also has a fixed cost. */
uint64_t window_work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    (void)in;
    return ((uint64_t)options[WINDOW_SIDE].number + 2) * (out->size + UINT64_C(100) * out->height);
}

uint64_t window_describe(struct window_op *op, enum window_operation operation, double side,
                         const struct value *in, const struct value *out)
{
    sample_op_describe(&op->pixels, in, out);
    op->channels = in->shape->channels;
    op->has_threshold = false;
    op->level = 0;
    op->parameters =
        (struct window_parameters){.operation = (uint16_t)operation, .side = (uint16_t)side};
    return count_tiles(op->pixels.width, WINDOW_TILE_WIDTH) *
           count_tiles(op->pixels.bottom - op->pixels.top, WINDOW_TILE_ROWS);
}

/* Always inlined, so that each operation gets loops of its own that the compiler can vectorise. */
static inline __attribute__((always_inline)) void filter_strip(const struct window_op *op,
                                                               uint32_t operation, uint32_t start,
                                                               uint32_t count, uint32_t y)
{
    const struct window_parameters *window = &op->parameters;
    const size_t channels = op->channels;
    const uint32_t width = op->pixels.width / op->channels;
    const uint32_t reach = window->side / 2U;
    const uint32_t first = start - (uint32_t)min_u64(start, reach);
    const uint32_t end = (uint32_t)min_u64(start + count + reach, width);
    uint16_t columns[(STRIP_PIXELS + WINDOW_SIDE_MAX) * CHANNELS_MAX];
    uint32_t totals[STRIP_PIXELS * CHANNELS_MAX];
    uint16_t *inside = columns + (first + reach - start) * channels;
    uint8_t *out = sample_out(&op->pixels, start * op->channels, y);

    for (size_t i = 0; i < (end - first) * channels; i++)
        inside[i] = (uint16_t)window_start(operation);
    for (uint32_t tap = 0; tap < window->side; tap++) {
        const uint8_t *in = op->pixels.in +
                            window_source(window, y, tap, op->pixels.height) * op->pixels.in_pitch +
                            first * channels;
        const uint32_t weight = window_weight(window, tap);

        for (size_t i = 0; i < (end - first) * channels; i++)
            inside[i] = (uint16_t)window_add(operation, inside[i], in[i], weight);
    }
    for (uint32_t border = 0; border < count + 2 * reach - (end - first); border++) {
        const uint32_t i = start + border < reach ? border : border + (end - first);

        memcpy(columns + i * channels,
               inside + (window_source(window, start, i, width) - first) * channels,
               channels * sizeof *columns);
    }

    for (size_t i = 0; i < count * channels; i++)
        totals[i] = window_start(operation);
    for (uint32_t tap = 0; tap < window->side; tap++) {
        const uint32_t weight = window_weight(window, tap);

        for (size_t i = 0; i < count * channels; i++)
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the loops above fill both arrays
            totals[i] = window_add(operation, totals[i], columns[tap * channels + i], weight);
    }
    for (size_t i = 0; i < count * channels; i++)
        out[i] = window_finish(operation, totals[i]);
    for (size_t i = 0; op->has_threshold && i < count * channels; i++)
        out[i] = out[i] > op->level ? UINT8_MAX : 0;
}

VECTORISED void window_run_on_cpu(const void *untyped)
{
    const struct window_op op = *(const struct window_op *)untyped;
    const uint32_t width = op.pixels.width / op.channels;

    for (uint32_t y = op.pixels.top; y < op.pixels.bottom; y++) {
        for (uint32_t x = 0; x < width; x += STRIP_PIXELS) {
            const uint32_t count = (uint32_t)min_u64(STRIP_PIXELS, width - x);

            if (op.parameters.operation == WINDOW_BLUR)
                filter_strip(&op, WINDOW_BLUR, x, count, y);
            else if (op.parameters.operation == WINDOW_DILATE)
                filter_strip(&op, WINDOW_DILATE, x, count, y);
            else
                filter_strip(&op, WINDOW_ERODE, x, count, y);
        }
    }
}
