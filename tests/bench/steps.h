/* The image steps that are timed singly, and the frames that cubatch and NPP have alike. */
#ifndef TESTS_BENCH_STEPS_H
#define TESTS_BENCH_STEPS_H

#include "tests/bench/loads.h"

/* What NPP does in place of a step. */
enum npp_task {
    TASK_NONE, /* It has nothing like the step. */
    TASK_CONVERT,
    TASK_NEAREST,
    TASK_LINEAR,
    TASK_CUBIC,
    TASK_AREA,
    TASK_LETTERBOX,
    TASK_CROP,
    TASK_FLIP,
    TASK_ROTATE,
    TASK_WARP,
    TASK_MASK,
    TASK_BLUR,
    TASK_DILATE,
    TASK_ERODE,
    TASK_THRESHOLD,
    TASK_DIFF,
    TASK_BACKGROUND,
    TASK_TENSOR,
};

#define STEP_CROP_X 321
#define STEP_CROP_Y 180
#define STEP_ALPHA 0.05
/* It turns by 10 degrees, and enlarges enough to fill the frame. */
#define STEP_WARP_MATRIX                                                                           \
    {                                                                                              \
        {1.2803, 0.2257, -391},                                                                    \
        {                                                                                          \
            -0.2257, 1.2803, 65                                                                    \
        }                                                                                          \
    }

struct timed_step {
    char name[40];
    const char *text;
    enum npp_task task;
    int argument; /* a window's side, a threshold's level, or NPP's axis for a flip */
    int format;   /* of the input */
    uint32_t in_channels;
    uint32_t out_channels;
    uint32_t width; /* of the output */
    uint32_t height;
    uint64_t in_bytes;
    uint64_t out_bytes;
    uint64_t state_bytes;
    uint64_t moved_bytes; /* the least that the step must read and write for one frame */
    unsigned frames;      /* Together they are far larger than the GPU's cache. */
    bool quick;
    const char *socket;
};

/* Gives every step on each format that it takes. Returns their number, or 0 after a failure. */
unsigned steps_list(struct timed_step steps[TRIALS_MAX], bool quick);

/* All steps' frames, and their results, lie end to end in this many bytes each. */
uint64_t steps_buffer_bytes(bool quick);

/* The frames repeat these bytes. They last as long as the process. */
#define STEPS_PATTERN_BYTES ((uint64_t)6 * VIDEO_WIDTH * VIDEO_HEIGHT)
const uint8_t *steps_pattern(void);

/* Compares `made` with the CPU's result for frame 0, after frame 1. The mean error may be that many
 * levels. */
bool steps_check(const struct timed_step *step, const uint8_t *made, double levels);

/* Gives what a `mask` step makes of a frame whose samples are all 255. */
bool steps_make_mask(const struct timed_step *step, uint8_t *mask);

/* The context of these two is a timed_step. */
load_call load_step_through_cubatch;
load_call load_npp_step;

#endif
