/* histogram: how often each byte occurs. The partial record is the bins. */
#ifndef KERNELS_STEPS_REDUCE_HISTOGRAM_H
#define KERNELS_STEPS_REDUCE_HISTOGRAM_H

#include "kernels/backend/op.h"

#define HISTOGRAM_BINS 256U
#define HISTOGRAM_TILE_BYTES 65536U

struct histogram_op {
    struct reduce_op item;
    uint64_t totals[HISTOGRAM_BINS];
    uint64_t tiles_done;
};

extern const struct cuda_code histogram_cuda;

#endif
