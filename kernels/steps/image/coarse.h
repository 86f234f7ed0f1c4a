/* A resize by area to so few pixels that each is too much work for one block. Several blocks share
 * each pixel, and add up their sums in the op. kernels/pipeline/rewrite.c says when it is used. */
#ifndef KERNELS_STEPS_IMAGE_COARSE_H
#define KERNELS_STEPS_IMAGE_COARSE_H

#include "kernels/steps/image/resize.h"

#define COARSE_PIXELS_MAX 128U
/* A block sums about this much of the input. */
#define COARSE_TILE_BYTES 32768U

struct coarse_op {
    struct resize_op resize;
    uint64_t tiles_a_pixel;
    uint64_t tiles_done;
    uint64_t totals[COARSE_PIXELS_MAX][3];
};

extern const struct cuda_code coarse_cuda;

#endif
