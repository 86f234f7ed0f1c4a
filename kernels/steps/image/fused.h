/* convert to colour, resize, and perhaps tensor, as one step. It converts only the pixels that the
 * resize reads and writes nothing between, and gives the bytes that the steps would. Its
 * options are those of the steps, one after another. kernels/pipeline/rewrite.c says when it is
 * used. */
#ifndef KERNELS_STEPS_IMAGE_FUSED_H
#define KERNELS_STEPS_IMAGE_FUSED_H

#include "kernels/steps/image/convert.h"
#include "kernels/steps/image/resize.h"
#include "kernels/steps/image/tensor.h"

#define FUSED_TILE_COLUMNS 128U
#define FUSED_TILE_ROWS 32U

/* The input is convert's. The output is tensor's, or resize's if tensor has no `sample_bytes`. */
struct fused_op {
    struct convert_op convert;
    struct resize_op resize;
    struct tensor_op tensor;
};

/* One input row's red, green and blue at an output column. */
SHARED_CODE struct colour fused_across(const struct convert_op *op, int is_yuv,
                                       const struct resize_tap *column, uint32_t y)
{
    const struct colour left =
        is_yuv ? convert_from_yuv(op, column->first, y) : convert_from_pixel(op, column->first, y);
    const struct colour right = is_yuv ? convert_from_yuv(op, column->second, y)
                                       : convert_from_pixel(op, column->second, y);
    struct colour mixed;

    for (int i = 0; i < 3; i++)
        mixed.of[i] = resize_mix_across(column, left.of[i], right.of[i]);
    return mixed;
}

/* Where red, green or blue goes in the output. */
SHARED_CODE uint32_t fused_channel(const struct fused_op *op, uint32_t colour)
{
    return op->convert.out_red ? 2 - colour : colour;
}

/* The bits that the output has for a sample. They are worked out once for all 256. */
SHARED_CODE uint32_t fused_bits(const struct fused_op *op, uint32_t colour, uint8_t sample)
{
    return op->tensor.sample_bytes ? tensor_bits(&op->tensor, fused_channel(op, colour), sample)
                                   : sample;
}

SHARED_CODE void fused_store(const struct fused_op *op, uint32_t sample_bytes, uint32_t colour,
                             uint32_t x, uint32_t y, uint32_t bits)
{
    const uint32_t channel = fused_channel(op, colour);

    if (sample_bytes)
        tensor_store(&op->tensor, sample_bytes, channel, x, y, bits);
    else
        resize_output(&op->resize, x, y)[channel] = (uint8_t)bits;
}

extern const struct cuda_code fused_cuda;

#endif
