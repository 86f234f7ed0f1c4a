#include "kernels/express_cuda.cuh"
#include "kernels/steps/stats.cuh"
#include "proto/clock.h"

#include <cstring>

namespace
{

constexpr unsigned ITEMS_MAX = WARP_THREADS / 2;
constexpr unsigned WARPS = BLOCK_THREADS / WARP_THREADS;
/* The driver's unpinning and loading wait for every kernel, and so do other processes' kernels. */
constexpr uint64_t LIFE_NS = NS_PER_MS;
constexpr uint64_t PATIENCE_NS = 100 * NS_PER_US;
/* Only the stream can say that the context is ruined. */
constexpr uint64_t CHECK_NS = 100 * NS_PER_US;

/* Each word of an order has the order's tag in its top byte. An order of no items is to leave. */
constexpr unsigned TAG_SHIFT = 56;
constexpr uint64_t UNTAGGED = (uint64_t{1} << TAG_SHIFT) - 1;
constexpr uint64_t ANSWERED = uint64_t{1} << 63;

} // namespace

struct Mailbox {
    /* For each item: its address; and the order's count above its size. */
    alignas(128) uint64_t orders[2 * ITEMS_MAX];
    /* For each: changes above sum; and from the lowest byte min, max, first and last. */
    alignas(128) uint64_t answers[2 * ITEMS_MAX];
    alignas(128) uint64_t left; /* the number of the last clerk to leave */
};

namespace
{

__device__ uint64_t device_ns()
{
    uint64_t ns = 0;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

/* A whole warp calls this. Each lane gets its word of the next order, or 0 if time is up. */
__device__ uint64_t await_order(const Mailbox *mailbox, unsigned last_tag, uint64_t born_ns,
                                uint64_t patience_ns)
{
    const volatile uint64_t *own = &mailbox->orders[threadIdx.x];

    for (const uint64_t since_ns = device_ns();;) {
        const uint64_t word = *own;
        const unsigned tag = static_cast<unsigned>(word >> TAG_SHIFT);
        const unsigned first_tag = __shfl_sync(WHOLE_WARP, tag, 0);

        if (__all_sync(WHOLE_WARP, tag == first_tag && tag != last_tag))
            return word;

        const uint64_t now_ns = device_ns();
        if (__any_sync(WHOLE_WARP, now_ns - since_ns >= patience_ns || now_ns - born_ns >= LIFE_NS))
            return 0;
    }
}

__device__ void answer(uint64_t *words, const uint8_t *item, unsigned size, unsigned lane)
{
    const uint32_t first = size ? stats_read<true>(item) : 0;
    const uint32_t last = size ? stats_read<true>(item + size - 1) : 0;
    const stats_totals totals = stats_of_stretch<true>(item, 0, size, lane);
    const uint64_t word = lane ? last << 24 | first << 16 | totals.max << 8 | totals.min
                               : totals.changes << 32 | totals.sum;

    if (lane < 2)
        static_cast<volatile uint64_t *>(words)[lane] = ANSWERED | word;
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    clerk(Mailbox *mailbox, unsigned last_tag, uint64_t number, uint64_t patience_ns)
{
    __shared__ uint64_t order[2 * ITEMS_MAX];
    const uint64_t born_ns = device_ns();

    for (bool stays = true; stays;) {
        if (threadIdx.x < WARP_THREADS)
            order[threadIdx.x] = await_order(mailbox, last_tag, born_ns, patience_ns);
        __syncthreads();

        const auto count = static_cast<unsigned>((order[1] & UNTAGGED) >> 32);
        last_tag = static_cast<unsigned>(order[1] >> TAG_SHIFT);
        for (unsigned i = threadIdx.x / WARP_THREADS; i < count; i += WARPS)
            answer(&mailbox->answers[2 * i],
                   reinterpret_cast<const uint8_t *>(order[2 * i] & UNTAGGED),
                   static_cast<unsigned>(order[2 * i + 1]), threadIdx.x % WARP_THREADS);
        stays = __syncthreads_and(count && device_ns() - born_ns < LIFE_NS);
    }
    /* Whoever sees that it has left must see all its answers. */
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0)
        *static_cast<volatile uint64_t *>(&mailbox->left) = number;
}

uint64_t read(const uint64_t &word)
{
    return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

void write(uint64_t &word, uint64_t value)
{
    __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}

} // namespace

cudaError_t Express::open(cudaStream_t lane)
{
    const cudaError_t result = cudaHostAlloc(&mailbox, sizeof *mailbox, cudaHostAllocMapped);

    stream = lane;
    if (result == cudaSuccess)
        memset(mailbox, 0, sizeof *mailbox);
    return result;
}

cudaError_t Express::close()
{
    dismiss();
    return mailbox ? cudaFreeHost(mailbox) : cudaSuccess;
}

bool Express::suits(const launch &work) const
{
    return mailbox && work.step == STEP_stats && launch_is_flat(&work) &&
           work.op_count <= ITEMS_MAX;
}

/* Every word is written, so none is ever more than one order old. */
void Express::post()
{
    const uint64_t tagged = uint64_t{++tag} << TAG_SHIFT;

    for (unsigned i = 0; i < 2 * count; i++)
        write(mailbox->answers[i], 0);
    for (unsigned i = 0; i < ITEMS_MAX; i++) {
        const reduce_op item = i < count ? ops[i].item : reduce_op{};

        write(mailbox->orders[2 * i], tagged | reinterpret_cast<uintptr_t>(item.in));
        write(mailbox->orders[2 * i + 1], tagged | uint64_t{count} << 32 | item.size);
    }
}

cudaError_t Express::hire()
{
    unsigned last_tag = static_cast<uint8_t>(tag - 1);
    uint64_t patience_ns = is_dense ? PATIENCE_NS : 0;
    void *arguments[] = {&mailbox, &last_tag, &++clerks, &patience_ns};
    const cudaError_t result = cudaLaunchKernel(reinterpret_cast<const void *>(clerk), dim3(1),
                                                dim3(BLOCK_THREADS), arguments, 0, stream);

    has_clerk = result == cudaSuccess;
    return result;
}

bool Express::clerk_has_left() const
{
    return !has_clerk || read(mailbox->left) == clerks;
}

bool Express::is_answered() const
{
    for (unsigned i = 0; i < 2 * count; i++)
        if (!read(mailbox->answers[i]))
            return false;
    return true;
}

cudaError_t Express::start(const launch &work)
{
    ops = static_cast<const stats_op *>(work.ops);
    count = static_cast<unsigned>(work.op_count);
    post();

    const uint64_t now_ns = clock_now_ns();
    is_dense = now_ns - ordered_ns < PATIENCE_NS;
    ordered_ns = now_ns;
    check_ns = now_ns + CHECK_NS;

    /* A clerk that has left may have answered this very order first. */
    const cudaError_t result = clerk_has_left() && !is_answered() ? hire() : cudaSuccess;
    count = result == cudaSuccess ? count : 0;
    return result;
}

cudaError_t Express::poll()
{
    const bool has_left = clerk_has_left();

    if (!is_answered()) {
        const uint64_t now_ns = clock_now_ns();
        cudaError_t result = has_left ? hire() : cudaSuccess;

        if (result == cudaSuccess && now_ns >= check_ns) {
            check_ns = now_ns + CHECK_NS;
            result = cudaStreamQuery(stream);
        }
        return result == cudaSuccess ? cudaErrorNotReady : result;
    }
    for (unsigned i = 0; i < count; i++) {
        const uint64_t sums = read(mailbox->answers[2 * i]) & ~ANSWERED;
        const uint64_t bytes = read(mailbox->answers[2 * i + 1]);
        const auto byte = [bytes](int index) { return static_cast<uint8_t>(bytes >> 8 * index); };
        const stats_totals totals = {sums & UINT32_MAX, sums >> 32, byte(0), byte(1)};

        for (unsigned word = 0; word < STATS_PARTIAL_WORDS; word++) {
            const uint8_t end_byte = word == STATS_FIRST_BYTE  ? byte(2)
                                     : word == STATS_LAST_BYTE ? byte(3)
                                                               : 0;

            ops[i].item.partial[word] = stats_word(&totals, ops[i].item.size, end_byte, word);
        }
    }
    count = 0;
    return cudaSuccess;
}

void Express::dismiss()
{
    if (has_clerk)
        post();
    has_clerk = false;
}
