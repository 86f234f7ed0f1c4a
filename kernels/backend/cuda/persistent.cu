#include "kernels/backend/cuda/persistent.cuh"
#include "kernels/steps/reduce/stats.cuh"
#include "proto/util/clock.h"

#include <cstring>

namespace
{

/* A warp has one item in flight, and two such clerks fill a PCIe 5 link. */
constexpr unsigned KERNEL_THREADS = 512;
constexpr unsigned WARPS = KERNEL_THREADS / WARP_THREADS;
static_assert(2 * PERSISTENT_ITEMS_MAX <= KERNEL_THREADS, "a thread reads each word of an order");
/* These fill the one line of the GPU's cache that is watched. The rest cost another trip over the
 * link. */
constexpr unsigned WATCHED_ITEMS = 8;
/* The driver's unpinning and loading wait for every kernel, and so do other processes' kernels. */
constexpr uint64_t LIFE_NS = NS_PER_MS;
constexpr uint64_t PATIENCE_NS = 100 * NS_PER_US;
/* Only the stream can say that the context is ruined. */
constexpr uint64_t CHECK_NS = 100 * NS_PER_US;

/* A watched word's top byte is its order's tag, never 0. An order of no items is to leave. */
constexpr unsigned TAG_SHIFT = 56;
constexpr uint64_t UNTAGGED = (uint64_t{1} << TAG_SHIFT) - 1;
constexpr uint64_t ANSWERED = uint64_t{1} << 63;

} // namespace

struct Mailbox {
    /* For each item: its address; and the order's count above its size. */
    alignas(128) uint64_t orders[2 * PERSISTENT_ITEMS_MAX];
    /* For each: changes above sum; and from the lowest byte min, max, first and last. */
    alignas(128) uint64_t answers[2 * PERSISTENT_ITEMS_MAX];
    alignas(128) uint64_t left; /* the number of the last clerk to leave */
};

namespace
{

__device__ unsigned tag_of(uint64_t word)
{
    return static_cast<unsigned>(word >> TAG_SHIFT);
}

__device__ unsigned count_of(uint64_t second_word)
{
    return static_cast<unsigned>((second_word & UNTAGGED) >> 32);
}

/* A whole warp calls this. Each lane gets a watched word of the next order, or 0 if time is up. */
__device__ uint64_t await_order(const Mailbox *mailbox, unsigned last_tag, long long until)
{
    const unsigned index = threadIdx.x % (2 * WATCHED_ITEMS);
    const volatile uint64_t *own = &mailbox->orders[index];

    for (;;) {
        const uint64_t word = *own;
        const uint64_t second = __shfl_sync(WHOLE_WARP, word, 1);
        const bool is_whole =
            __all_sync(WHOLE_WARP, tag_of(word) == tag_of(second) || index >= 2 * count_of(second));

        if (is_whole && tag_of(second) != last_tag)
            return word;
        if (__any_sync(WHOLE_WARP, clock64() >= until))
            return 0;
    }
}

__device__ void answer(uint64_t *words, const uint8_t *item, unsigned size, unsigned lane)
{
    const Stretch all = stats_of_stretch<true>(item, 0, size, lane);
    const stats_totals &totals = all.totals;
    const uint64_t word = lane ? all.last << 24 | all.first << 16 | totals.max << 8 | totals.min
                               : totals.changes << 32 | totals.sum;

    if (lane < 2)
        static_cast<volatile uint64_t *>(words)[lane] = ANSWERED | word;
}

/* Its times are in cycles. It is hired for the order that is out, and so takes any tag at first. */
__global__ void __launch_bounds__(KERNEL_THREADS, 2)
    persistent_kernel(Mailbox *mailbox, uint64_t number, long long life, long long patience)
{
    __shared__ uint64_t order[2 * PERSISTENT_ITEMS_MAX];
    const long long end = clock64() + life;
    unsigned last_tag = 0;

    for (bool stays = true; stays;) {
        if (threadIdx.x < WARP_THREADS)
            order[threadIdx.x] = await_order(mailbox, last_tag, min(clock64() + patience, end));
        __syncthreads();

        const unsigned count = count_of(order[1]);
        last_tag = tag_of(order[1]);
        if (count > WATCHED_ITEMS) {
            if (threadIdx.x >= 2 * WATCHED_ITEMS && threadIdx.x < 2 * count)
                order[threadIdx.x] = __ldcv(&mailbox->orders[threadIdx.x]);
            __syncthreads();
        }
        for (unsigned i = threadIdx.x / WARP_THREADS; i < count; i += WARPS)
            answer(&mailbox->answers[2 * i],
                   reinterpret_cast<const uint8_t *>(order[2 * i] & UNTAGGED),
                   static_cast<unsigned>(order[2 * i + 1]), threadIdx.x % WARP_THREADS);
        stays = __syncthreads_and(count && clock64() < end);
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

void write_record(const reduce_op &item, const uint64_t *answer)
{
    const uint64_t sums = answer[0] & ~ANSWERED;
    const uint64_t bytes = answer[1];
    const auto byte = [bytes](int index) { return static_cast<uint8_t>(bytes >> 8 * index); };
    const stats_totals totals = {sums & UINT32_MAX, sums >> 32, byte(0), byte(1)};

    stats_write(item.partial, &totals, item.size, byte(2), byte(3));
}

} // namespace

cudaError_t Persistent::open(int device, cudaStream_t lane)
{
    cudaError_t result = cudaDeviceGetAttribute(&clock_khz, cudaDevAttrClockRate, device);

    stream = lane;
    if (result == cudaSuccess)
        result = cudaHostAlloc(&mailbox, sizeof *mailbox, cudaHostAllocMapped);
    if (result == cudaSuccess)
        memset(mailbox, 0, sizeof *mailbox);
    return result;
}

cudaError_t Persistent::close()
{
    stop_kernel();
    return mailbox ? cudaFreeHost(mailbox) : cudaSuccess;
}

bool Persistent::suits(const launch &work) const
{
    return mailbox && work.step == STEP_stats && launch_is_flat(&work) &&
           work.op_count <= PERSISTENT_ITEMS_MAX;
}

/* The watched words go last. Those that the last order had beyond this one are wiped, so that none
 * is ever more than one order old. */
void Persistent::post()
{
    const unsigned used = min(max(count, 1U), WATCHED_ITEMS);

    tag = static_cast<uint8_t>(tag % UINT8_MAX + 1);
    memset(mailbox->answers, 0, 2 * sizeof(uint64_t) * count);
    for (unsigned i = max(max(count, used), posted); i--;) {
        const reduce_op item = i < count ? ops[i].item : reduce_op{};
        const uint64_t tagged = i < used ? uint64_t{tag} << TAG_SHIFT : 0;

        write(mailbox->orders[2 * i], tagged | reinterpret_cast<uintptr_t>(item.in));
        write(mailbox->orders[2 * i + 1], tagged | uint64_t{count} << 32 | item.size);
    }
    posted = used;
}

cudaError_t Persistent::launch_kernel()
{
    auto life = static_cast<long long>(LIFE_NS * clock_khz / NS_PER_MS);
    auto patience = static_cast<long long>(is_dense ? PATIENCE_NS * clock_khz / NS_PER_MS : 0);
    void *arguments[] = {&mailbox, &++launches, &life, &patience};
    const cudaError_t result =
        cudaLaunchKernel(reinterpret_cast<const void *>(persistent_kernel), dim3(1),
                         dim3(KERNEL_THREADS), arguments, 0, stream);

    may_be_running = result == cudaSuccess;
    return result;
}

bool Persistent::kernel_has_exited() const
{
    return !may_be_running || read(mailbox->left) == launches;
}

/* From the end, so as to leave alone the cache lines that are still being written. */
bool Persistent::is_answered() const
{
    for (unsigned i = 2 * count; i--;)
        if (!read(mailbox->answers[i]))
            return false;
    return true;
}

cudaError_t Persistent::start(const launch &work)
{
    ops = static_cast<const stats_op *>(work.ops);
    count = static_cast<unsigned>(work.op_count);
    post();

    const uint64_t now_ns = clock_now_ns();
    is_dense = now_ns - ordered_ns < PATIENCE_NS;
    ordered_ns = now_ns;
    check_ns = now_ns + CHECK_NS;

    /* A clerk that has left may have answered this very order first. */
    const cudaError_t result =
        kernel_has_exited() && !is_answered() ? launch_kernel() : cudaSuccess;
    count = result == cudaSuccess ? count : 0;
    return result;
}

cudaError_t Persistent::poll()
{
    const bool has_left = kernel_has_exited();

    if (!is_answered()) {
        const uint64_t now_ns = clock_now_ns();
        cudaError_t result = has_left ? launch_kernel() : cudaSuccess;

        if (result == cudaSuccess && now_ns >= check_ns) {
            check_ns = now_ns + CHECK_NS;
            result = cudaStreamQuery(stream);
        }
        return result == cudaSuccess ? cudaErrorNotReady : result;
    }
    for (unsigned i = 0; i < count; i++)
        write_record(ops[i].item, &mailbox->answers[2 * i]);
    count = 0;
    return cudaSuccess;
}

void Persistent::stop_kernel()
{
    if (may_be_running)
        post();
    may_be_running = false;
}
