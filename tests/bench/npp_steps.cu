/* The peer for each image step: the fastest of NPP's ways, on the best number of streams. */
#include "tests/bench/npp_ways.cuh"

namespace
{

constexpr size_t FRAME_BYTES = STEPS_PATTERN_BYTES / 2;
/* NPP rounds, samples and weighs in its own way. A mistake here would be several times as far out.
 */
constexpr double LEVELS = 8;
/* After this many of the same frame, a running average has settled on it. */
constexpr unsigned SETTLING_FRAMES = 200;
constexpr uint64_t TRY_NS = 5 * NS_PER_MS;

/* A process keeps this from one step to the next. */
struct Memory {
    Streams streams;
    uint8_t *frames;
    uint8_t *results;
    uint8_t *states;
    uint8_t *scratch;
    uint8_t *ones;
    uint8_t *kept;

    bool create(bool quick)
    {
        const uint64_t size = steps_buffer_bytes(quick);

        TRY(cudaMalloc(&frames, size));
        TRY(cudaMalloc(&results, size));
        TRY(cudaMalloc(&states, size));
        TRY(cudaMalloc(&scratch, STREAMS_MAX * FRAME_BYTES));
        TRY(cudaMalloc(&kept, FRAME_BYTES));
        TRY(cudaMalloc(&ones, KIB));
        TRY(cudaMemset(ones, 1, KIB));
        TRY(cudaMemset(states, 0, size));
        for (uint64_t at = 0; at < size; at += STEPS_PATTERN_BYTES)
            TRY(cudaMemcpy(frames + at, at ? frames : steps_pattern(), STEPS_PATTERN_BYTES,
                           cudaMemcpyDefault));
        return streams.create();
    }

    bool prepare(const timed_step &step) const
    {
        std::vector<uint8_t> mask(step.in_bytes);

        if (step.task == TASK_MASK) {
            if (!steps_make_mask(&step, mask.data()))
                return false;
            TRY(cudaMemcpy(kept, mask.data(), mask.size(), cudaMemcpyDefault));
        }
        TRY(cudaMemset(states, 0, step.frames * step.state_bytes));
        return true;
    }

    Frame frame(const timed_step &step, unsigned index, unsigned stream) const
    {
        return {frames + index * step.in_bytes,
                results + index * step.out_bytes,
                states + index * step.state_bytes,
                scratch + stream * FRAME_BYTES,
                ones,
                kept,
                streams.contexts[stream]};
    }
};

bool is_right(const Memory &memory, const timed_step &step, const Way &way)
{
    const Frame frame = memory.frame(step, 0, 0);
    Frame before = frame;
    std::vector<uint8_t> made(step.out_bytes);

    before.in += step.in_bytes;
    TRY(cudaMemset(frame.out, 0, step.out_bytes));
    TRY(cudaDeviceSynchronize());
    for (unsigned i = 0; step.state_bytes && i < SETTLING_FRAMES; i++)
        if (!way(before))
            return false;
    if (!way(frame))
        return false;
    TRY(cudaDeviceSynchronize());
    TRY(cudaMemcpy(made.data(), frame.out, made.size(), cudaMemcpyDefault));
    return steps_check(&step, made.data(), LEVELS);
}

/* Returns rounds a nanosecond, or 0. A graph's first run is slow, and is left out. */
double try_out(const Round &round)
{
    unsigned count = 0;

    if (!round.repeat_while([&] { return count++ == 0; }))
        return 0;

    const uint64_t start_ns = clock_now_ns();
    count = 0;
    if (!round.repeat_while(
            [&] { return clock_now_ns() - start_ns < TRY_NS && count < 4 && ++count; }))
        return 0;
    return count / static_cast<double>(clock_now_ns() - start_ns);
}

} // namespace

bool load_npp_step(member *member, const void *context)
{
    const timed_step &step = *static_cast<const timed_step *>(context);
    static Memory memory;
    const Ways ways(step);
    Round best;
    double best_rate = 0;

    if ((!memory.frames && !memory.create(step.quick)) || !memory.prepare(step))
        return false;
    /* A way that fails says why, and is passed over. */
    for (const Way &way : ways.list()) {
        const Round::Start start = [&step, way](unsigned frame, unsigned stream) {
            return way(memory.frame(step, frame, stream));
        };

        if (!is_right(memory, step, way))
            continue;
        for (unsigned count : {STREAMS_MAX / 2, STREAMS_MAX}) {
            Round round;

            /* If NPP's calls cannot be captured, they are made one by one. */
            if (!round.capture(memory.streams, count, step.frames, start)) {
                (void)cudaGetLastError();
                round.set(memory.streams, count, step.frames, start);
            }

            const double rate = try_out(round);
            best = rate > best_rate ? round : best;
            best_rate = rate > best_rate ? rate : best_rate;
        }
    }
    return best_rate > 0 ? best.repeat(member) : load_failed(step.name, "no way of NPP's works");
}
