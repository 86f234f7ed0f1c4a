/* For steps that go down the columns of a picture. A thread takes four neighbouring samples of each
 * row, as one word. */
#ifndef KERNELS_BACKEND_CUDA_COLUMNS_CUH
#define KERNELS_BACKEND_CUDA_COLUMNS_CUH

#include "kernels/backend/cuda/spans.cuh"

constexpr unsigned WORD_SAMPLES = 4;

class WordColumn
{
    const uint8_t *in;
    uint32_t places[WORD_SAMPLES];
    bool is_one_load;

    template <typename SampleAt> __device__ uint32_t gather(SampleAt sample_at) const
    {
        Bytes<WORD_SAMPLES> bytes = {};

#pragma unroll
        for (unsigned i = 0; i < WORD_SAMPLES; i++)
            bytes.set(i, sample_at(places[i]));
        return bytes.words[0];
    }

  public:
    /* `place_of(i)` says where sample i lies in a row. At a border they need not be neighbours. */
    template <typename PlaceOf>
    __device__ WordColumn(const pixel_op &op, PlaceOf place_of) : in(op.in)
    {
#pragma unroll
        for (unsigned i = 0; i < WORD_SAMPLES; i++)
            places[i] = place_of(i);
        is_one_load = places[1] == places[0] + 1 && places[2] == places[0] + 2 &&
                      places[3] == places[0] + 3 && !misalignment(in + places[0], WORD_SAMPLES) &&
                      op.in_pitch % WORD_SAMPLES == 0;
    }

    /* Reads up to `count` rows, with all of their loads in flight together. `offset_of(i)` gives
     * the start of row i. Words past `count` are 0. */
    template <unsigned rows, typename OffsetOf>
    __device__ void read(uint32_t (&words)[rows], uint32_t count, OffsetOf offset_of) const
    {
        if (is_one_load) {
            const uint8_t *first = in + places[0];

#pragma unroll
            for (unsigned i = 0; i < rows; i++)
                words[i] =
                    i < count ? *reinterpret_cast<const uint32_t *>(first + offset_of(i)) : 0;
            return;
        }
#pragma unroll
        for (unsigned i = 0; i < rows; i++)
            words[i] =
                gather([&](uint32_t place) { return i < count ? (in + offset_of(i))[place] : 0; });
    }

    /* Reads up to `count` consecutive rows from `top` on. It steps one address down the rows, which
     * takes half as many instructions as `read`. */
    template <unsigned rows>
    __device__ void read_down(uint32_t (&words)[rows], uint32_t count, uint32_t top,
                              uint64_t pitch) const
    {
        const uint8_t *at = in + top * pitch;

        if (is_one_load) {
            at += places[0];
#pragma unroll
            for (unsigned i = 0; i < rows; i++, at += pitch)
                words[i] = i < count ? *reinterpret_cast<const uint32_t *>(at) : 0;
            return;
        }
#pragma unroll
        for (unsigned i = 0; i < rows; i++, at += pitch)
            words[i] = i < count ? gather([=](uint32_t place) { return at[place]; }) : 0;
    }
};

/* Writes a word from sample x on in each row from `top` on, as far as the op reaches. */
template <unsigned rows>
__device__ void store_word_column(const pixel_op &op, uint32_t x, uint32_t top,
                                  const uint32_t (&words)[rows])
{
    const uint32_t samples = op.width - x;
    const uint32_t count = op.bottom - top;
    const uint64_t pitch = op.out_pitch;
    uint8_t *out = sample_out(&op, x, top);

    if (samples >= WORD_SAMPLES && !misalignment(out, WORD_SAMPLES) && pitch % WORD_SAMPLES == 0) {
#pragma unroll
        for (unsigned row = 0; row < rows; row++, out += pitch)
            if (row < count)
                *reinterpret_cast<uint32_t *>(out) = words[row];
        return;
    }
#pragma unroll
    for (unsigned row = 0; row < rows; row++, out += pitch)
#pragma unroll
        for (unsigned i = 0; i < WORD_SAMPLES; i++)
            if (row < count && i < samples)
                out[i] = static_cast<uint8_t>(words[row] >> 8 * i);
}

#endif
