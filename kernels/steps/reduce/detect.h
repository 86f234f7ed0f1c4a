/* detect: a detector's output to boxes, with non-maximum suppression by class.
 *
 * The first pass makes a candidate of each anchor. The second has a round for each box of the
 * result. A round drops the candidates that the last box suppresses, and takes the best that is
 * left. That gives the same as going through them in order, and needs no sorting.
 */
#ifndef KERNELS_STEPS_REDUCE_DETECT_H
#define KERNELS_STEPS_REDUCE_DETECT_H

#include "kernels/steps/element.h"
#include "kernels/steps/passes.h"
#include "kernels/steps/reduce/box_rows.h"

#include <float.h>
#include <math.h>

#define DETECT_ROWS_MAX 300U
#define DETECT_ROW_WORDS 6U
#define DETECT_TILE_ANCHORS 256U
#define DETECT_ANCHORS_MAX (1U << 18)
#define DETECT_VALUES_MAX (1U << 14) /* of one anchor */

enum detect_option {
    DETECT_LAYOUT,
    DETECT_SCORE,
    DETECT_IOU,
    DETECT_MAX,
};

/* These are in the order of the option's choices. */
enum detect_layout {
    DETECT_YOLO,
    DETECT_YOLOV5,
    DETECT_ROWS,
    DETECT_DETR,
};

enum detect_pass {
    DETECT_READ,
    DETECT_SUPPRESS,
    DETECT_PASSES
};

struct candidate {
    struct box_edges box; /* in the pixels of the model's input */
    float score;
    uint32_t index; /* of its class */
};

/* The anchors of the result so far. */
struct detect_kept {
    uint32_t anchors[DETECT_ROWS_MAX];
    uint32_t count;
    uint32_t is_complete;
};

struct detect_op {
    struct op_header header;
    const uint8_t *in;
    uint64_t *partial;
    struct detect_kept *kept; /* These three are in the workspace. */
    uint64_t *keys;           /* See detect_key. An anchor that is no candidate has 0. */
    struct candidate *candidates;
    struct source_map map;
    double unit[2];           /* how many pixels a coordinate of 1 stands for */
    struct pass_part anchors; /* for the first pass */
    struct pass_part suppress_units;
    uint32_t anchor_count;
    uint32_t value_count;
    uint32_t layout;
    uint32_t type;
    uint64_t wanted;
    float score_above;
    float overlap_max;
};

/* A greater key goes first. The score is positive, and a tie goes to the earlier anchor. */
SHARED_CODE uint64_t detect_key(float score, uint32_t anchor)
{
    uint32_t bits = 0;

    memcpy(&bits, &score, sizeof bits);
    return (uint64_t)bits << 32 | (uint32_t)~anchor;
}

SHARED_CODE float detect_value(const struct detect_op *op, uint64_t anchor, uint64_t value)
{
    return (float)element_read(op->type, op->in,
                               op->layout == DETECT_YOLO ? value * op->anchor_count + anchor
                                                         : anchor * op->value_count + value);
}

/* Sets the score and the class. The score is 0 if the anchor has no class. */
SHARED_CODE void detect_read_class(const struct detect_op *op, uint32_t anchor,
                                   struct candidate *candidate)
{
    const uint32_t first = op->layout == DETECT_YOLOV5 ? 5 : 4;

    candidate->score = 0;
    candidate->index = 0;
    if (op->layout == DETECT_ROWS) {
        const float index = detect_value(op, anchor, 5);

        if (index >= 0 && index < 0x1p32F && index == floorf(index)) {
            candidate->score = detect_value(op, anchor, 4);
            candidate->index = (uint32_t)index;
        }
        return;
    }
    for (uint32_t i = first; i < op->value_count; i++) {
        const float score = detect_value(op, anchor, i);

        candidate->index = score > candidate->score ? i - first : candidate->index;
        candidate->score = score > candidate->score ? score : candidate->score;
    }
    if (op->layout == DETECT_YOLOV5)
        candidate->score *= detect_value(op, anchor, 4);
}

/* Returns whether the anchor has a box, which needs finite numbers and no negative side. */
SHARED_CODE int detect_read_box(const struct detect_op *op, uint32_t anchor, struct box_edges *box)
{
    for (unsigned axis = 0; axis < 2; axis++) {
        const double first = detect_value(op, anchor, axis) * op->unit[axis];
        const double second = detect_value(op, anchor, 2 + axis) * op->unit[axis];
        const int has_corners = op->layout == DETECT_ROWS;

        if (!isfinite(first) || !isfinite(second) || second < (has_corners ? first : 0))
            return 0;
        box->low[axis] = has_corners ? first : first - second / 2;
        box->high[axis] = has_corners ? second : first + second / 2;
    }
    return 1;
}

SHARED_CODE void detect_read_anchor(const struct detect_op *op, uint32_t anchor)
{
    struct candidate candidate;

    detect_read_class(op, anchor, &candidate);

    const int counts = candidate.score > op->score_above && isfinite(candidate.score) &&
                       detect_read_box(op, anchor, &candidate.box);
    op->keys[anchor] = counts ? detect_key(candidate.score, anchor) : 0;
    if (counts)
        op->candidates[anchor] = candidate;
}

/* The intersection over the union. It is rounded as in OpenCV, so that the same boxes pass when it
 * equals the limit. Two boxes with no area count as the same box there too. */
SHARED_CODE float detect_overlap(const struct box_edges *a, const struct box_edges *b)
{
    const double areas = (a->high[0] - a->low[0]) * (a->high[1] - a->low[1]) +
                         (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
    double common = 1;

    for (unsigned axis = 0; axis < 2; axis++)
        common *= box_greatest(
            box_least(a->high[axis], b->high[axis]) - box_greatest(a->low[axis], b->low[axis]), 0);
    return areas <= DBL_EPSILON ? 1 : 1 - (float)(1 - common / (areas - common));
}

/* Does a round for every `stride`th anchor, and returns the greatest key that is left of those. */
SHARED_CODE uint64_t detect_search(const struct detect_op *op, uint32_t first, uint32_t stride)
{
    const uint32_t count = op->kept->count;
    const struct candidate *last = count ? &op->candidates[op->kept->anchors[count - 1]] : NULL;
    uint64_t *keys = op->keys;
    uint64_t best = 0;

    for (uint32_t i = first; i < op->anchor_count; i += stride) {
        const struct candidate *own = &op->candidates[i];
        const uint64_t key = keys[i];

        if (key && last &&
            (own == last || (own->index == last->index &&
                             detect_overlap(&own->box, &last->box) > op->overlap_max)))
            keys[i] = 0;
        else if (key > best)
            best = key;
    }
    return best;
}

/* Ends a round, in which that was the greatest key. */
SHARED_CODE void detect_keep(struct detect_kept *kept, uint64_t key)
{
    if (key)
        kept->anchors[kept->count++] = ~(uint32_t)key;
    else
        kept->is_complete = 1;
}

SHARED_CODE void detect_write_row(const struct detect_op *op, uint32_t place)
{
    const struct candidate *own = &op->candidates[op->kept->anchors[place]];
    const struct box_edges box = box_in_source(&op->map, own->box);
    const double reals[] = {box.low[0], box.low[1], box.high[0] - box.low[0],
                            box.high[1] - box.low[1], own->score};
    uint64_t *words = op->partial + 1 + (uint64_t)place * DETECT_ROW_WORDS;

    for (unsigned i = 0; i < DETECT_ROW_WORDS - 1; i++) {
        uint64_t bits = 0;

        memcpy(&bits, &reals[i], sizeof bits);
        words[i] = bits;
    }
    words[DETECT_ROW_WORDS - 1] = own->index;
}

extern const struct cuda_code detect_cuda;

#endif
