/* jitter: torchvision's ColorJitter, with the arithmetic that it has on Pillow's images. Each
 * change gives 8-bit samples, and the next may magnify a difference of 1, so these follow Pillow to
 * the bit.
 *
 * The change of contrast needs the mean gray of the picture as the changes before it leave it. So
 * the first pass makes those changes and adds up each tile, the second finds the mean, and the
 * third makes all of the changes and writes the output. */
#ifndef KERNELS_STEPS_IMAGE_JITTER_H
#define KERNELS_STEPS_IMAGE_JITTER_H

#include "kernels/steps/passes.h"

/* A group is up to this many neighbouring pixels of one row. */
#define JITTER_GROUP_PIXELS 4U
#define JITTER_TILE_GROUPS 1024U

/* These are the step's options too. */
enum jitter_change {
    JITTER_BRIGHTNESS,
    JITTER_CONTRAST,
    JITTER_SATURATION,
    JITTER_HUE,
    JITTER_CHANGES
};

enum jitter_pass {
    JITTER_SUM,
    JITTER_AVERAGE,
    JITTER_WRITE,
    JITTER_PASSES
};

struct jitter_op {
    struct pixel_op pixels;
    uint32_t *mean;                        /* in the workspace */
    uint32_t *tile_sums;                   /* in the workspace */
    struct pass_part tiles[JITTER_PASSES]; /* The second pass has all of them or none. */
    float amounts[JITTER_CHANGES]; /* in order: a factor, or for the hue a whole number of 256ths */
    uint8_t changes[JITTER_CHANGES];
    uint8_t change_count;
    uint8_t before_contrast; /* This many changes come before that one. */
    uint8_t channels;
    uint8_t is_bgr;
};

/* For gray, all three are the same. */
struct jitter_colour {
    int32_t red;
    int32_t green;
    int32_t blue;
};

SHARED_CODE uint32_t jitter_row_groups(const struct pixel_op *op)
{
    return (op->width + JITTER_GROUP_PIXELS - 1) / JITTER_GROUP_PIXELS;
}

/* `pixel` has the first channel in its lowest byte. */
SHARED_CODE struct jitter_colour jitter_colour_of(const struct jitter_op *op, uint32_t pixel)
{
    const int32_t first = (int32_t)(pixel & UINT8_MAX);
    const int32_t second = op->channels == 1 ? first : (int32_t)(pixel >> 8 & UINT8_MAX);
    const int32_t third = op->channels == 1 ? first : (int32_t)(pixel >> 16 & UINT8_MAX);
    const struct jitter_colour colour = {op->is_bgr ? third : first, second,
                                         op->is_bgr ? first : third};

    return colour;
}

SHARED_CODE uint32_t jitter_pixel_of(const struct jitter_op *op, struct jitter_colour colour)
{
    return (uint32_t)(colour.green << 8 | (op->is_bgr ? colour.blue | colour.red << 16
                                                      : colour.red | colour.blue << 16));
}

SHARED_CODE int32_t jitter_gray(struct jitter_colour colour)
{
    return (colour.red * 19595 + colour.green * 38470 + colour.blue * 7471 + 32768) >> 16;
}

/* Scales the sample's distance from `base`, and rounds down. */
SHARED_CODE int32_t jitter_scale(int32_t sample, int32_t base, float factor)
{
    const int32_t scaled = (int32_t)((float)base + factor * (float)(sample - base));

    return scaled < 0 ? 0 : scaled < UINT8_MAX ? scaled : UINT8_MAX;
}

/* From 0 to 255 for a whole turn. Where the exact result is a whole number, the roundings decide.
 */
SHARED_CODE int32_t jitter_hue(struct jitter_colour colour, int32_t most, int32_t spread)
{
    const int32_t sector = colour.red == most ? 0 : colour.green == most ? 2 : 4;
    const int32_t next = sector == 0 ? colour.green : sector == 2 ? colour.blue : colour.red;
    const int32_t previous = sector == 0 ? colour.blue : sector == 2 ? colour.red : colour.green;
    const float forwards = (float)(most - previous) / (float)spread;
    const float backwards = (float)(most - next) / (float)spread;
    const float sixths = (float)(sector + (double)forwards - backwards);
    const float turn = (float)(sixths * (1.0 / 6) + (sixths < 0));

    return (int32_t)(turn * 255.0);
}

/* Goes to 8-bit hue, saturation and value, adds to the hue, and comes back. */
SHARED_CODE struct jitter_colour jitter_turn(struct jitter_colour colour, int32_t shift)
{
    const int32_t higher = colour.red > colour.green ? colour.red : colour.green;
    const int32_t lower = colour.red > colour.green ? colour.green : colour.red;
    const int32_t most = higher > colour.blue ? higher : colour.blue;
    const int32_t spread = most - (lower < colour.blue ? lower : colour.blue);

    if (spread == 0)
        return colour;

    const int32_t saturation = (int32_t)((float)spread / (float)most * 255.0);
    const int32_t sixths = 6 * ((jitter_hue(colour, most, spread) + shift) & UINT8_MAX);
    const int32_t sector = sixths / 255 % 6;
    /* The middle channel rises in an even sector, and falls in an odd one. */
    const int32_t lack = sector % 2 ? sixths % 255 : 255 - sixths % 255;
    const int32_t middle = (most * (255 * 255 - saturation * lack) + 255 * 255 / 2) / (255 * 255);
    const int32_t least = (most * (255 - saturation) + 255 / 2) / 255;
    const struct jitter_colour turned = {sector == 0 || sector == 5   ? most
                                         : sector == 1 || sector == 4 ? middle
                                                                      : least,
                                         sector == 1 || sector == 2   ? most
                                         : sector == 0 || sector == 3 ? middle
                                                                      : least,
                                         sector == 3 || sector == 4   ? most
                                         : sector == 2 || sector == 5 ? middle
                                                                      : least};

    return turned;
}

/* Makes one change. Only that of the contrast uses `mean`. */
SHARED_CODE struct jitter_colour jitter_change(struct jitter_colour colour, uint32_t change,
                                               float amount, int32_t mean)
{
    if (change == JITTER_HUE)
        return jitter_turn(colour, (int32_t)amount);

    const int32_t base = change == JITTER_BRIGHTNESS ? 0
                         : change == JITTER_CONTRAST ? mean
                                                     : jitter_gray(colour);
    const struct jitter_colour scaled = {jitter_scale(colour.red, base, amount),
                                         jitter_scale(colour.green, base, amount),
                                         jitter_scale(colour.blue, base, amount)};

    return scaled;
}

/* `total` is the gray of all of the picture. A half is rounded up. */
SHARED_CODE uint32_t jitter_average(const struct pixel_op *op, uint64_t total)
{
    const uint64_t count = (uint64_t)op->width * op->height;

    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no side is 0
    return (uint32_t)((2 * total + count) / (2 * count));
}

/* Without a change of contrast, the first two passes do not run. */
SHARED_CODE int32_t jitter_mean(const struct jitter_op *op)
{
    return op->before_contrast < op->change_count ? (int32_t)*op->mean : 0;
}

extern const struct cuda_code jitter_cuda;

#endif
