/* Every step. A row NAME stands for step_NAME in steps/NAME.c and NAME_launch in steps/NAME.cu. */
#ifndef KERNELS_STEP_TABLE_H
#define KERNELS_STEP_TABLE_H

#define STEP_TABLE(X)                                                                              \
    X(stats)                                                                                       \
    X(convert)                                                                                     \
    X(resize)                                                                                      \
    X(tensor)                                                                                      \
    X(histogram)                                                                                   \
    X(add)                                                                                         \
    X(mul)                                                                                         \
    X(scale)                                                                                       \
    X(sum)

enum step_id {
#define X(name) STEP_##name,
    STEP_TABLE(X)
#undef X
    STEP_kernel, /* a user's: see user_step.h */
    STEP_COUNT
};

#endif
