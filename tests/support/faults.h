/* What the sweep shares with cubatchd-faulty, in the file that $CUBATCH_FAULTS names. */
#ifndef TESTS_SUPPORT_FAULTS_H
#define TESTS_SUPPORT_FAULTS_H

#include <stdatomic.h>

enum fault_kind {
    FAULT_HOST,
    FAULT_DEVICE,
    FAULT_PIN,
    FAULT_KINDS
};

struct faults {
    atomic_long countdown; /* the allocation that takes it from 1 to 0 fails, in either process */
    atomic_long injected[FAULT_KINDS];
    atomic_long live; /* blocks of the heap */
};

#endif
