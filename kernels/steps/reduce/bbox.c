#include "kernels/steps/reduce/bbox.h"

#include "kernels/steps/step.h"

#include <string.h>

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    if (step_require_image("bbox", in, true, error))
        return error_status(error);
    if (in->format != FORMAT_GRAY)
        return failure(error, STATUS_BAD_SHAPE, "bbox does not take %s: put convert=gray before it",
                       format_infos[in->format].name);
    return STATUS_OK;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const struct value sized = {.shape = in->shape, .planes = {out->planes[0]}, .band = out->band};
    struct bbox_op *op = untyped;

    (void)options;
    *op = (struct bbox_op){0};
    pixel_op_describe(&op->pixels, in, &sized);
    return count_tiles(pixel_op_count(&op->pixels), BBOX_TILE_PIXELS);
}

VECTORISED static void run_on_cpu(const void *untyped)
{
    const struct pixel_op op = *(const struct pixel_op *)untyped;
    uint64_t words[BBOX_PARTIAL_WORDS] = {0};

    for (uint32_t y = op.top; y < op.bottom; y++) {
        uint32_t count = 0;
        uint32_t from_left = 0; /* as a complement */
        uint32_t right = 0;

        for (uint32_t x = 0; x < op.width; x++) {
            const uint32_t mask = sample_in(&op, x, y) ? UINT32_MAX : 0;

            count += mask & 1;
            from_left = (mask & ~x) > from_left ? mask & ~x : from_left;
            right = (mask & x) > right ? mask & x : right;
        }
        if (count == 0)
            continue;

        /* Only the row's first and last set pixels can move the rectangle. */
        const uint64_t total = words[BBOX_WORD_COUNT] + count;
        bbox_add_pixel(words, ~from_left, y);
        bbox_add_pixel(words, right, y);
        words[BBOX_WORD_COUNT] = total;
    }
    memcpy(op.out, words, sizeof words);
}

static void merge(uint64_t *total, const uint64_t *next)
{
    for (unsigned word = 0; word < BBOX_WORDS; word++)
        total[word] = bbox_join(word, total[word], next[word]);
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    memset(record, 0, BBOX_FIELDS * sizeof *record);
    if (partial[BBOX_WORD_COUNT] == 0)
        return;
    record[BBOX_NONZERO] = partial[BBOX_WORD_COUNT];
    record[BBOX_X] = ~(uint32_t)partial[BBOX_WORD_LEFT];
    record[BBOX_Y] = ~(uint32_t)partial[BBOX_WORD_TOP];
    record[BBOX_WIDTH] = partial[BBOX_WORD_RIGHT] + 1 - record[BBOX_X];
    record[BBOX_HEIGHT] = partial[BBOX_WORD_BOTTOM] + 1 - record[BBOX_Y];
}

const struct step_kind step_bbox = {.partial_words = BBOX_PARTIAL_WORDS,
                                    .merge = merge,
                                    .finish = finish,
                                    .speed = {3, 150},
                                    IMAGE_STEP_FIELDS(bbox)};
