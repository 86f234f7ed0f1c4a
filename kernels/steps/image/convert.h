/* convert: any image to RGB, BGR or gray. docs/steps.md gives the rules. */
#ifndef KERNELS_STEPS_IMAGE_CONVERT_H
#define KERNELS_STEPS_IMAGE_CONVERT_H

#include "kernels/backend/op.h"

#define YUV_FRACTION_BITS 20

enum convert_route {
    CONVERT_YUV_TO_COLOUR,
    CONVERT_COLOUR_TO_COLOUR,
    CONVERT_COLOUR_TO_GRAY,
    CONVERT_GRAY_TO_COLOUR,
    CONVERT_GRAY_TO_GRAY, /* and YUV to gray, which is its first plane */
};

/* Factors in fixed point. */
struct yuv_matrix {
    int32_t black;
    int32_t luma;
    int32_t v_to_red;
    int32_t u_to_green;
    int32_t v_to_green;
    int32_t u_to_blue;
};

struct convert_op {
    struct pixel_op pixels;
    const uint8_t *u;
    const uint8_t *v;
    uint64_t u_pitch;
    uint64_t v_pitch;
    struct yuv_matrix matrix;
    uint8_t route;
    uint8_t in_red; /* red's place in a pixel, 0 or 2; blue takes the other */
    uint8_t out_red;
    uint8_t chroma_step; /* 2 where U and V alternate */
    uint8_t chroma_shift_x;
    uint8_t chroma_shift_y;
};

/* Red, green and blue. */
struct colour {
    int32_t of[3];
};

SHARED_CODE int32_t yuv_round(int32_t value)
{
    value = (value + (1 << (YUV_FRACTION_BITS - 1))) >> YUV_FRACTION_BITS;
    value = value < 0 ? 0 : value;
    return value > UINT8_MAX ? UINT8_MAX : value;
}

SHARED_CODE struct colour yuv_to_colour(const struct yuv_matrix *matrix, uint32_t y, uint32_t cb,
                                        uint32_t cr)
{
    const int32_t u = (int32_t)cb - 128;
    const int32_t v = (int32_t)cr - 128;
    const int32_t above_black = (int32_t)y - matrix->black;
    const int32_t luma = (above_black > 0 ? above_black : 0) * matrix->luma;
    const struct colour colour = {
        {yuv_round(luma + matrix->v_to_red * v),
         yuv_round(luma + (matrix->u_to_green * u + matrix->v_to_green * v)),
         yuv_round(luma + matrix->u_to_blue * u)}};

    return colour;
}

/* The weights are 0.299, 0.587 and 0.114, in 15 bits. */
SHARED_CODE uint32_t colour_to_gray(uint32_t red, uint32_t green, uint32_t blue)
{
    return (9798 * red + 19235 * green + 3735 * blue + (1 << 14)) >> 15;
}

SHARED_CODE struct colour convert_from_yuv(const struct convert_op *op, uint32_t x, uint32_t y)
{
    const uint64_t chroma_x = (uint64_t)(x >> op->chroma_shift_x) * op->chroma_step;
    const uint64_t chroma_y = y >> op->chroma_shift_y;

    return yuv_to_colour(&op->matrix, sample_in(&op->pixels, x, y),
                         op->u[chroma_y * op->u_pitch + chroma_x],
                         op->v[chroma_y * op->v_pitch + chroma_x]);
}

/* Of gray, RGB or BGR, on a route to colour. */
SHARED_CODE struct colour convert_from_pixel(const struct convert_op *op, uint32_t x, uint32_t y)
{
    const uint64_t step = op->route == CONVERT_COLOUR_TO_COLOUR;
    const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch + x * (1 + 2 * step);
    const struct colour colour = {{in[step * op->in_red], in[step], in[step * (2U - op->in_red)]}};

    return colour;
}

SHARED_CODE void convert_store(const struct convert_op *op, uint32_t x, uint32_t y,
                               struct colour colour)
{
    uint8_t *out = op->pixels.out + y * op->pixels.out_pitch + (uint64_t)x * 3;

    out[op->out_red] = (uint8_t)colour.of[0];
    out[1] = (uint8_t)colour.of[1];
    out[2 - op->out_red] = (uint8_t)colour.of[2];
}

SHARED_CODE void convert_pixel(const struct convert_op *op, uint32_t x, uint32_t y)
{
    const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch;
    uint8_t *out = op->pixels.out + y * op->pixels.out_pitch;
    const uint64_t at = (uint64_t)x * 3;

    switch (op->route) {
    case CONVERT_YUV_TO_COLOUR:
        convert_store(op, x, y, convert_from_yuv(op, x, y));
        break;
    case CONVERT_COLOUR_TO_COLOUR:
    case CONVERT_GRAY_TO_COLOUR:
        convert_store(op, x, y, convert_from_pixel(op, x, y));
        break;
    case CONVERT_COLOUR_TO_GRAY:
        out[x] = (uint8_t)colour_to_gray(in[at + op->in_red], in[at + 1], in[at + 2 - op->in_red]);
        break;
    default:
        out[x] = in[x];
    }
}

extern const struct cuda_code convert_cuda;

#endif
