/* when: skips the rest of its chain unless a record has boxes. */
#ifndef KERNELS_STEPS_ARRAY_WHEN_H
#define KERNELS_STEPS_ARRAY_WHEN_H

enum {
    WHEN_RECORD
};

#endif
