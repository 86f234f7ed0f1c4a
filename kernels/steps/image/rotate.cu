/* A thread loads a square of 4 x 4 pixels in words, turns it in its registers, and puts it in the
 * patch. Neighbouring threads take squares that are neighbours in the input's rows. */
#include "kernels/steps/image/patch.cuh"
#include "kernels/steps/image/rotate.h"

namespace
{

constexpr unsigned SIDE = 4;

template <unsigned channels> using Memory = PatchMemory<channels, ROTATE_ROWS(channels), 1>;

/* Where a square starts in its patch. */
struct Corner {
    unsigned x;
    unsigned y;
};

template <unsigned turns> __device__ Corner corner_of(unsigned square)
{
    static_assert(PATCH_COLUMNS == SIDE * WARP_THREADS, "a row of squares is a warp");
    if (turns % 2 == 0)
        return {square % WARP_THREADS * SIDE, square / WARP_THREADS * SIDE};
    /* A warp has 8 squares down and 4 across, which lie in 32 different banks. */
    return {square / 8 % WARP_THREADS * SIDE,
            (square / (8 * WARP_THREADS) * 8 + square % 8) * SIDE};
}

template <unsigned channels, unsigned turns>
__device__ void turn_square(Memory<channels> &memory, Corner corner, const uint8_t *in,
                            uint64_t pitch)
{
    constexpr pixel_op square = {{}, nullptr, nullptr, 0, 0, SIDE, SIDE, 0, SIDE};
    uint32_t pixels[SIDE][SIDE];

#pragma unroll
    for (unsigned y = 0; y < SIDE; y++) {
        uint32_t words[channels];

        patch_load<SIDE * channels>(in + y * pitch, words);
        patch_unpack(words, pixels[y]);
    }
#pragma unroll
    for (unsigned y = 0; y < SIDE; y++) {
        uint32_t row[SIDE];

#pragma unroll
        for (unsigned x = 0; x < SIDE; x++) {
            const rotate_point from = rotate_find(&square, turns, x, y);

            row[x] = pixels[from.y][from.x];
        }
        patch_pack<channels>(row, &memory.words[corner.y + y][corner.x / SIDE * channels]);
    }
}

/* For a square at an edge. */
template <unsigned channels, unsigned turns>
__device__ void turn_pixels(Memory<channels> &memory, Corner corner, const pixel_op &op,
                            const patch &place)
{
#pragma unroll 1
    for (unsigned y = corner.y; y < min(corner.y + SIDE, place.rows); y++)
#pragma unroll 1
        for (unsigned x = corner.x; x < min(corner.x + SIDE, place.columns); x++) {
            const rotate_point from = rotate_find(&op, turns, place.left + x, place.top + y);

            patch_write_pixel(memory.pixel(x, y), channels,
                              patch_read_pixel(rotate_address(&op, channels, from), channels));
        }
}

template <unsigned channels, unsigned turns>
__device__ void turn_patch(Memory<channels> &memory, const pixel_op &op, const patch &place)
{
    constexpr unsigned squares = PATCH_COLUMNS / SIDE * (ROTATE_ROWS(channels) / SIDE);
    const uint32_t in_width = turns % 2 ? op.height : op.width;
    const uint32_t in_height = turns % 2 ? op.width : op.height;

#pragma unroll 2
    for (unsigned square = threadIdx.x; square < squares; square += BLOCK_THREADS) {
        const Corner corner = corner_of<turns>(square);
        const uint32_t x = place.left + corner.x;
        const uint32_t y = place.top + corner.y;
        /* This is the top left pixel of the square in the input. */
        const rotate_point from = rotate_find(
            &op, turns, turns == 1 || turns == 2 ? x + SIDE - 1 : x, turns >= 2 ? y + SIDE - 1 : y);
        const bool is_whole = corner.x + SIDE <= place.columns && corner.y + SIDE <= place.rows;

        /* The input's last bytes are not loaded in words. */
        if (is_whole && (from.y + SIDE < in_height || from.x + 2 * SIDE <= in_width))
            turn_square<channels, turns>(memory, corner, rotate_address(&op, channels, from),
                                         op.in_pitch);
        else
            turn_pixels<channels, turns>(memory, corner, op, place);
    }
}

template <unsigned channels>
__device__ void run_patch(Memory<channels> &memory, const rotate_op &op, uint32_t index)
{
    const pixel_op pixels = op.pixels;
    const patch place = patch_at(&pixels, ROTATE_ROWS(channels), index);

    if (op.turns == 0)
        turn_patch<channels, 0>(memory, pixels, place);
    else if (op.turns == 1)
        turn_patch<channels, 1>(memory, pixels, place);
    else if (op.turns == 2)
        turn_patch<channels, 2>(memory, pixels, place);
    else
        turn_patch<channels, 3>(memory, pixels, place);
    memory.store(pixels, place);
}

__device__ void run_tile(const rotate_op &op, uint32_t index)
{
    __shared__ union {
        Memory<1> gray;
        Memory<3> colour;
    } memory;

    if (op.channels == 1)
        run_patch<1>(memory.gray, op, index);
    else
        run_patch<3>(memory.colour, op, index);
}

} // namespace

const cuda_code rotate_cuda = {launch_each_tile<rotate_op, run_tile, ANY_BLOCKS>};
