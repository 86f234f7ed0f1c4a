#include "kernels/steps/reduce/detect.h"

#include "kernels/steps/step.h"

#include <assert.h>
#include <inttypes.h>

#define PARTIAL_WORDS BOX_PARTIAL_WORDS(DETECT_ROWS_MAX, DETECT_ROW_WORDS)
static_assert(PARTIAL_WORDS <= PARTIAL_WORDS_MAX, "the size of a partial record");

#define LAYOUTS                                                                                    \
    "yolo takes (4 + classes, N), yolov5 (N, 5 + classes), rows (N, 6) and detr (N, 4 + classes)"

/* An array with no more values for each anchor than this is never taken to be transposed. */
#define USUAL_VALUES_MAX 256U

struct axes {
    uint64_t anchors;
    uint64_t values; /* of each anchor */
};

/* Both are 0 unless the array has two axes, after any that have a length of 1. */
static struct axes axes_of(const struct option_value *options, const struct shape *in)
{
    const bool anchors_are_last = options[DETECT_LAYOUT].choice == DETECT_YOLO;

    if (in->format != FORMAT_ARRAY || in->rank < 2)
        return (struct axes){0};
    for (unsigned i = 0; i + 2 < in->rank; i++)
        if (in->dimensions[i] != 1)
            return (struct axes){0};

    const uint64_t *sides = in->dimensions + in->rank - 2;
    return (struct axes){sides[anchors_are_last], sides[!anchors_are_last]};
}

/* The wrong layout would read anchors as classes, and give boxes that mean nothing. A real model
 * with many classes has many anchors too, although DETR has only a few hundred. */
static bool seems_transposed(unsigned layout, struct axes axes)
{
    return axes.values > USUAL_VALUES_MAX &&
           axes.values > (layout == DETECT_DETR ? 16 : 3) * axes.anchors;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    const unsigned layout = options[DETECT_LAYOUT].choice;
    const char *name = detect_spec.options[DETECT_LAYOUT].choices[layout];
    const struct axes axes = axes_of(options, in);
    char text[SHAPE_TEXT_BYTES];

    (void)out;
    if (in->width || in->type < TYPE_F16)
        return failure(error, STATUS_BAD_SHAPE,
                       "detect needs a model's output of floats, not %s: put model=NAME before it",
                       shape_text(in, text));
    if ((layout == DETECT_ROWS ? axes.values != 6 : axes.values < 5U + (layout == DETECT_YOLOV5)) ||
        seems_transposed(layout, axes))
        return failure(error, STATUS_BAD_SHAPE, "detect=%s does not fit %s: for N boxes, " LAYOUTS,
                       name, shape_text(in, text));
    if (axes.anchors > DETECT_ANCHORS_MAX || axes.values > DETECT_VALUES_MAX)
        return failure(error, STATUS_LIMIT,
                       "detect=%s is given %" PRIu64 " boxes of %" PRIu64
                       " values, and takes at most %u of %u",
                       name, axes.anchors, axes.values, DETECT_ANCHORS_MAX, DETECT_VALUES_MAX);
    return step_require_points("detect", in, error);
}

static uint64_t workspace_bytes(const struct option_value *options, const struct shape *in)
{
    return sizeof(struct detect_kept) +
           axes_of(options, in).anchors * (sizeof(uint64_t) + sizeof(struct candidate));
}

/* A unit is a value that is read, or an anchor in a round. */
static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    const struct axes axes = axes_of(options, in);

    (void)out;
    return axes.anchors * (axes.values + (uint64_t)options[DETECT_MAX].number);
}

static uint32_t count_units(const struct option_value *options, const struct shape *in,
                            const struct shape *out)
{
    (void)options, (void)in, (void)out;
    return DETECT_PASSES * PASS_UNITS;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const struct axes axes = axes_of(options, in->shape);
    const struct sides picture = in->shape->picture;
    const bool is_relative = options[DETECT_LAYOUT].choice == DETECT_DETR && picture.width;
    struct detect_op *op = untyped;

    *op = (struct detect_op){
        .in = in->planes[0],
        .partial = (void *)out->planes[0],
        .kept = (void *)out->workspace,
        .keys = (void *)(out->workspace + sizeof *op->kept),
        .map = source_map_of(in->shape),
        .unit = {is_relative ? picture.width : 1, is_relative ? picture.height : 1},
        .anchors = pass_share(step_pass_part(out, DETECT_READ), axes.anchors),
        .suppress_units = step_pass_part(out, DETECT_SUPPRESS),
        .anchor_count = (uint32_t)axes.anchors,
        .value_count = (uint32_t)axes.values,
        .layout = options[DETECT_LAYOUT].choice,
        .type = in->shape->type,
        .wanted = (uint64_t)options[DETECT_MAX].number,
        .score_above = (float)options[DETECT_SCORE].number,
        .overlap_max = (float)options[DETECT_IOU].number};
    op->candidates = (void *)(op->keys + axes.anchors);
    return count_tiles(op->anchors.end - op->anchors.first, DETECT_TILE_ANCHORS);
}

static void run_on_cpu(const void *untyped)
{
    const struct detect_op op = *(const struct detect_op *)untyped;
    const struct pass_part rounds = pass_share(op.suppress_units, op.wanted);

    for (uint32_t anchor = op.anchors.first; anchor < op.anchors.end; anchor++)
        detect_read_anchor(&op, anchor);
    if (op.suppress_units.first == 0)
        op.kept->count = op.kept->is_complete = 0;
    for (uint32_t round = rounds.first; round < rounds.end && !op.kept->is_complete; round++)
        detect_keep(op.kept, detect_search(&op, 0, 1));
    if (!pass_is_ended_by(op.suppress_units))
        return;
    op.partial[0] = op.kept->count;
    for (uint32_t i = 0; i < op.kept->count; i++)
        detect_write_row(&op, i);
}

static void merge(uint64_t *total, const uint64_t *next)
{
    if (next[0])
        box_rows_copy(total, next, DETECT_ROWS_MAX, DETECT_ROW_WORDS);
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    box_rows_finish(record, partial, DETECT_ROWS_MAX, DETECT_ROW_WORDS);
}

const struct step_kind step_detect = {
    .spec = &detect_spec,
    .code = STEP_CODE(detect),
    .needs_packed_input = true,
    .reads_axes = true,
    .is_serial = true,
    .partial_words = PARTIAL_WORDS,
    .speed = {20, 2000},
    .shape = shape,
    .work = work,
    .count_units = count_units,
    .workspace_bytes = workspace_bytes,
    .describe = describe,
    .merge = merge,
    .finish = finish,
};
