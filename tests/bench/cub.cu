/* The peer for ragged items: CUB's segmented reduce, with min and max in one pass. */
#include "tests/bench/cuda_check.cuh"

#include <cub/device/device_segmented_reduce.cuh>
#include <vector>

namespace
{

struct Extremes {
    unsigned min;
    unsigned max;

    Extremes() = default;
    __host__ __device__ Extremes(unsigned low, unsigned high) : min(low), max(high)
    {
    }
    __host__ __device__ Extremes(uint8_t byte) : min(byte), max(byte)
    {
    }
};

struct Widen {
    __host__ __device__ Extremes operator()(Extremes a, Extremes b) const
    {
        return {min(a.min, b.min), max(a.max, b.max)};
    }
};

/* One reduction, with its offsets and its results on the device. */
struct Pass {
    int *offsets;
    Extremes *results;
    int count;
    uint8_t *scratch;
    size_t scratch_bytes;

    bool create(const std::vector<int> &starts)
    {
        count = static_cast<int>(starts.size()) - 1;
        scratch_bytes = MIB;
        TRY(cudaMalloc(&offsets, starts.size() * sizeof(int)));
        TRY(cudaMemcpy(offsets, starts.data(), starts.size() * sizeof(int), cudaMemcpyDefault));
        TRY(cudaMalloc(&results, starts.size() * sizeof(Extremes)));
        TRY(cudaMalloc(&scratch, scratch_bytes));
        return true;
    }

    template <typename T> cudaError_t run(const T *in, cudaStream_t stream)
    {
        return cub::DeviceSegmentedReduce::Reduce(scratch, scratch_bytes, in, results, count,
                                                  offsets, offsets + 1, Widen{},
                                                  Extremes{UINT8_MAX, 0}, stream);
    }
};

/* One copy of the items, with a stream of its own, as cubatch's load has two in flight. */
struct Copy {
    uint8_t *bytes;
    Pass pieces;
    Pass wholes; /* unused if the pieces are the items */
    Extremes *host;
    cudaStream_t stream;

    bool create(const items &items, uint64_t piece_bytes)
    {
        const uint64_t size = items.offsets[items.count];
        std::vector<int> starts;
        std::vector<int> firsts;

        for (unsigned i = 0; i < items.count; i++) {
            firsts.push_back(static_cast<int>(starts.size()));
            /* Cut at multiples, so that most pieces are aligned. */
            for (uint64_t at = items.offsets[i]; at < items.offsets[i + 1];
                 at = piece_bytes ? round_up(at + 1, piece_bytes) : size)
                starts.push_back(static_cast<int>(at));
        }
        firsts.push_back(static_cast<int>(starts.size()));
        starts.push_back(static_cast<int>(size));
        TRY(cudaMalloc(&bytes, size));
        TRY(cudaMemcpy(bytes, items.bytes, size, cudaMemcpyDefault));
        TRY(cudaMallocHost(&host, items.count * sizeof *host));
        TRY(cudaStreamCreate(&stream));
        return pieces.create(starts) && wholes.create(firsts);
    }

    bool start()
    {
        const bool is_cut = pieces.count > wholes.count;

        TRY(pieces.run(bytes, stream));
        if (is_cut)
            TRY(wholes.run(pieces.results, stream));
        TRY(cudaMemcpyAsync(host, (is_cut ? wholes : pieces).results, wholes.count * sizeof *host,
                            cudaMemcpyDefault, stream));
        return true;
    }

    bool finish(const items &items)
    {
        TRY(cudaStreamSynchronize(stream));
        for (unsigned i = 0; i < items.count; i++) {
            if (host[i].min != items.expected[i].min || host[i].max != items.expected[i].max)
                return load_failed("CUB", "an item's min or max is wrong");
            host[i] = {UINT8_MAX, 0};
        }
        return true;
    }
};

} // namespace

bool load_cub(member *member, const void *context)
{
    const cub_settings &settings = *static_cast<const cub_settings *>(context);
    const uint64_t size = settings.quick ? 16 * MIB : GIB;
    const items *items = make_items(size, true);
    Copy copies[2] = {};

    if (!items)
        return load_failed("the items", "they cannot be made");
    for (Copy &copy : copies)
        if (!copy.create(*items, settings.piece_bytes) || !copy.start())
            return false;
    for (unsigned i = 0; member_report(member, size / MIB); i++)
        if (!copies[i % 2].finish(*items) || !copies[i % 2].start())
            return false;
    TRY(cudaDeviceSynchronize());
    return true;
}
