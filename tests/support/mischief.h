/* Two kernels that misbehave on request. cubatchd-fragile imitates them on the CPU. */
#ifndef TESTS_SUPPORT_MISCHIEF_H
#define TESTS_SUPPORT_MISCHIEF_H

#include "cubatch.h"

enum mischief {
    MISCHIEF_NONE,
    MISCHIEF_TRAP,
    MISCHIEF_BAD_ADDRESS,
    MISCHIEF_LINGER, /* for a number of milliseconds, and never for ever */
};

/* An item that starts with this sets off a batched kernel or the step `fault`. */
#define MISCHIEF_TRIGGER 0xFF
/* A picture of this width crashes the decoder of cubatchd-fragile. */
#define MISCHIEF_WIDTH 666U

/* `act` is launched, and writes each input byte plus 1 before its mischief. `shift` is a step that
 * adds its first number to each byte; its second and third are the mischief and its duration. */
extern const char mischief_source[];

/* All that a launch of `act` points to. */
struct act {
    uint32_t mischief;
    uint32_t ms;
    uint64_t size;
    struct cubatch_argument arguments[5];
    struct cubatch_launch launch;
};

/* Only the memory of `in` and `out` counts. The job works in place if they are the same. */
struct cubatch_job act_job(struct act *act, cubatch_kernel kernel, struct cubatch_argument in,
                           struct cubatch_argument out, enum mischief mischief, uint32_t ms);

#endif
