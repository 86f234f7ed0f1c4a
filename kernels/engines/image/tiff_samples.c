#include "kernels/engines/image/tiff_samples.h"

#include "kernels/engines/image/codec.h"

/* Of a 16-bit sample, this returns the high byte. */
static inline unsigned sample_at(const struct tiff_samples *samples, const uint8_t *row, uint64_t x,
                                 unsigned sample)
{
    uint64_t index = samples->is_planar ? x : x * samples->count + sample;
    unsigned bits = samples->bits;
    uint16_t wide;

    if (samples->is_planar)
        row += sample * samples->plane_bytes;
    if (bits == 8)
        return row[index];
    if (bits < 8)
        return (unsigned)row[index * bits / 8] >> (8 - bits - index * bits % 8) &
               ((1U << bits) - 1);
    memcpy(&wide, row + 2 * index, sizeof wide);
    return wide >> 8;
}

static void convert_levels(uint8_t *to, const uint8_t *row, uint32_t width,
                           const struct tiff_samples *samples, unsigned channels)
{
    unsigned scale = samples->bits < 8 ? 255 / ((1U << samples->bits) - 1) : 1;
    unsigned inversion = samples->colours == COLOURS_INVERTED_GRAY ? 255 : 0;

    if (samples->bits == 8 && samples->count == channels && !samples->is_planar && !inversion) {
        memcpy(to, row, (size_t)width * channels);
        return;
    }
    for (uint32_t x = 0; x < width; x++) {
        unsigned alpha =
            samples->is_premultiplied ? sample_at(samples, row, x, channels) * scale : 255;

        for (unsigned channel = 0; channel < channels; channel++) {
            unsigned level = sample_at(samples, row, x, channel) * scale;

            if (alpha != 255)
                level = alpha ? level * 255 / alpha : 0;
            *to++ = (uint8_t)((level < 255 ? level : 255) ^ inversion);
        }
    }
}

void tiff_convert_row(uint8_t *to, const uint8_t *row, uint32_t width,
                      const struct tiff_samples *samples)
{
    switch (samples->colours) {
    case COLOURS_PALETTE:
        for (uint64_t x = 0; x < width; x++)
            memcpy(to + 3 * x, samples->palette[sample_at(samples, row, x, 0)], 3);
        break;
    case COLOURS_CMYK:
        for (uint64_t x = 0; x < width; x++)
            for (unsigned channel = 0; channel < 3; channel++)
                *to++ = light_under_inks(sample_at(samples, row, x, channel),
                                         sample_at(samples, row, x, 3));
        break;
    default:
        convert_levels(to, row, width, samples, samples->colours == COLOURS_RGB ? 3 : 1);
    }
}
