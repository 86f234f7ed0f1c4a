#include "kernels/steps/image/mask.h"

#include "kernels/steps/step.h"

#include <assert.h>
#include <string.h>

static_assert(MASK_EDGES_MAX <= POINTS_MAX, "an edge for each point");

/* The two ends of a line. The second index is 0 for across, and 1 for down. */
struct line {
    int64_t ends[2][2];
};

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_image("mask", in, false, error);
}

static bool lies_to_one_side(const struct line *line, const int64_t last[2])
{
    for (unsigned axis = 0; axis < 2; axis++)
        if ((line->ends[0][axis] < 0 && line->ends[1][axis] < 0) ||
            (line->ends[0][axis] > last[axis] && line->ends[1][axis] > last[axis]))
            return true;
    return false;
}

/* Moves the ends to the picture's borders, and returns whether anything is left. The order of the
 * moves decides their rounding, and is the one that gives OpenCV's pixels. */
static bool clip(struct line *line, const struct shape *picture)
{
    const int64_t last[2] = {(int64_t)picture->width - 1, (int64_t)picture->height - 1};

    for (unsigned axis = 2; axis--;) {
        if (lies_to_one_side(line, last))
            return false;
        for (unsigned i = 0; i < 2; i++) {
            int64_t *end = line->ends[i];
            const int64_t *other = line->ends[!i];
            const int64_t border = end[axis] < 0 ? 0 : last[axis];

            if (end[axis] >= 0 && end[axis] <= last[axis])
                continue;
            end[!axis] +=
                (border - end[axis]) * (other[!axis] - end[!axis]) / (other[axis] - end[axis]);
            end[axis] = border;
        }
    }
    return true;
}

static struct mask_edge make_edge(struct point from, struct point to, const struct shape *picture)
{
    const int64_t one = 1 << MASK_FRACTION_BITS;
    const struct point upper = from.y < to.y ? from : to;
    const struct point lower = from.y < to.y ? to : from;
    struct line line = {{{from.x, from.y}, {to.x, to.y}}};
    struct mask_edge edge = {.top = upper.y, .bottom = lower.y, .line_across = -1};

    if (upper.y < lower.y) {
        edge.slope = (lower.x - upper.x) * one / (lower.y - upper.y);
        edge.x = upper.x * one - upper.y * edge.slope;
    }
    if (clip(&line, picture)) {
        const bool goes_left = line.ends[1][0] < line.ends[0][0];
        const int64_t *left = line.ends[goes_left];
        const int64_t *right = line.ends[!goes_left];

        edge.line_x = (int32_t)left[0];
        edge.line_y = (int32_t)left[1];
        edge.line_across = (int32_t)(right[0] - left[0]);
        edge.line_down = (int32_t)(right[1] - left[1]);
    }
    return edge;
}

/* An edge costs about as much as 16 samples, in each span. */
static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    return out->size + count_tiles(in->width, MASK_PART_PIXELS) * in->height * 16 *
                           options[MASK_POLYGON].points.count;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const uint32_t count = options[MASK_POLYGON].points.count;
    struct mask_op *op = untyped;
    struct mask_task *task = &op->task;
    struct point points[POINTS_MAX];

    points_read(options[MASK_POLYGON].points, points);
    for (uint32_t i = 0; i < count; i++)
        op->edges[i] = make_edge(points[i], points[(i + 1) % count], in->shape);
    pixel_op_describe(&task->pixels, in, out);
    task->inversion = options[MASK_KEEP].is_given ? UINT64_MAX : 0;
    task->channels = in->shape->channels;
    task->edge_count = count;
    return pixel_op_span_tiles(&task->pixels, SPAN_PIXELS);
}

/* Copies the part that starts at (x, y), with zeros for the pixels that have a bit. */
static void copy_part(const struct mask_task *task, uint32_t x, uint32_t y, uint64_t bits)
{
    const size_t channels = task->channels;
    const size_t count = min_u64(task->pixels.width - x, MASK_PART_PIXELS);
    const uint8_t *in = task->pixels.in + y * task->pixels.in_pitch + x * channels;
    uint8_t *out = sample_out(&task->pixels, x * task->channels, y);

    bits &= UINT64_MAX >> (MASK_PART_PIXELS - count);
    if (bits == UINT64_MAX) {
        memset(out, 0, count * channels);
        return;
    }
    memcpy(out, in, count * channels);
    for (; bits; bits &= bits - 1)
        memset(out + (size_t)__builtin_ctzll(bits) * channels, 0, channels);
}

static void run_on_cpu(const void *untyped)
{
    const struct mask_op *op = untyped;
    const struct mask_task task = op->task;
    const uint32_t width = task.pixels.width;

    for (uint32_t y = task.pixels.top; y < task.pixels.bottom; y++) {
        struct mask_cut cuts[MASK_EDGES_MAX];
        unsigned count = 0;

        for (unsigned i = 0; i < task.edge_count; i++) {
            cuts[count] = mask_find_cut(&op->edges[i], y, width);
            count += !mask_cut_is_empty(&cuts[count], width);
        }
        for (uint32_t x = 0; x < width; x += MASK_PART_PIXELS) {
            struct mask_part part = {0};

            for (unsigned i = 0; i < count; i++)
                mask_apply_cut(&cuts[i], x, &part);
            copy_part(&task, x, y, mask_part_bits(&task, &part));
        }
    }
}

const struct step_kind step_mask = {.speed = {1, 200}, .work = work, IMAGE_STEP_FIELDS(mask)};
