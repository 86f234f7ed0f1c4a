#include "kernels/steps/bbox.h"

#include "kernels/step.h"

#include <string.h>

static enum status shape(const void *parameters, const struct shape *in, struct shape *out,
                         struct error *error)
{
    (void)parameters;
    *out = (struct shape){.format = FORMAT_BBOX};
    if (step_require_image("bbox", in, true, error))
        return error_status(error);
    if (in->format != FORMAT_GRAY)
        return failure(error, STATUS_BAD_SHAPE, "bbox does not take %s: put convert=gray before it",
                       format_infos[in->format].name);
    return STATUS_OK;
}

static uint64_t describe(void *op, const void *parameters, const struct view *in,
                         const struct view *out)
{
    (void)parameters;
    *(struct bbox_op *)op = (struct bbox_op){.pixels = {.in = in->planes[0],
                                                        .out = out->planes[0],
                                                        .in_pitch = in->pitches[0],
                                                        .width = in->shape.width,
                                                        .height = in->shape.height}};
    return count_tiles(in->shape.size, BBOX_TILE_PIXELS);
}

static void run_on_cpu(const void *untyped)
{
    const struct pixel_op op = *(const struct pixel_op *)untyped;
    uint64_t words[BBOX_PARTIAL_WORDS] = {0};

    for (uint32_t y = 0; y < op.height; y++)
        for (uint32_t x = 0; x < op.width; x++)
            if (sample_in(&op, x, y))
                bbox_add_pixel(words, x, y);
    memcpy(op.out, words, sizeof words);
}

static void merge(uint64_t *total, const uint64_t *next)
{
    for (unsigned word = 0; word < BBOX_WORDS; word++)
        total[word] = bbox_join(word, total[word], next[word]);
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    if (partial[BBOX_WORD_COUNT] == 0)
        return;
    record[BBOX_NONZERO] = partial[BBOX_WORD_COUNT];
    record[BBOX_X] = ~(uint32_t)partial[BBOX_WORD_LEFT];
    record[BBOX_Y] = ~(uint32_t)partial[BBOX_WORD_TOP];
    record[BBOX_WIDTH] = partial[BBOX_WORD_RIGHT] + 1 - record[BBOX_X];
    record[BBOX_HEIGHT] = partial[BBOX_WORD_BOTTOM] + 1 - record[BBOX_Y];
}

const struct step_kind step_bbox = {.name = "bbox",
                                    .partial_words = BBOX_PARTIAL_WORDS,
                                    .merge = merge,
                                    .finish = finish,
                                    .parse = step_parse_nothing,
                                    IMAGE_STEP_FIELDS(bbox)};
