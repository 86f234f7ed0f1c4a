/* The list of steps. The row NAME stands for `NAME_spec`, which describes the step, and for
 * `step_NAME`, which runs it. docs/development.md says how to add one. */
#ifndef KERNELS_STEPS_TABLE_H
#define KERNELS_STEPS_TABLE_H

// clang-format off
#define STEP_TABLE(X) \
    X(stats) \
    X(histogram) \
    X(decode) \
    X(encode) \
    X(convert) \
    X(resize) \
    X(crop) \
    X(flip) \
    X(rotate) \
    X(warp) \
    X(letterbox) \
    X(random_crop) \
    X(random_flip) \
    X(jitter) \
    X(mask) \
    X(blur) \
    X(threshold) \
    X(dilate) \
    X(erode) \
    X(diff) \
    X(background) \
    X(bbox) \
    X(boxes) \
    X(when) \
    X(tensor) \
    X(scale) \
    X(add) \
    X(mul) \
    X(sum) \
    X(summary) \
    X(softmax) \
    X(top) \
    X(detect) \
    X(model) \
    X(kernel)
// clang-format on

enum step_id {
#define X(name) STEP_##name,
    STEP_TABLE(X)
#undef X
    NAMED_STEP_COUNT,
    /* No text names these four. A rewrite of the plan puts in the first two, and the others are
     * variants of resize. See their headers in image/. */
    STEP_fused = NAMED_STEP_COUNT,
    STEP_coarse,
    STEP_antialias,
    STEP_cubic,
    STEP_COUNT
};

#endif
