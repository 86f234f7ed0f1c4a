/* The device's side of persistent.cuh. */
#ifndef KERNELS_BACKEND_CUDA_PERSISTENT_KERNEL_CUH
#define KERNELS_BACKEND_CUDA_PERSISTENT_KERNEL_CUH

#include "kernels/backend/cuda/persistent.cuh"
#include "kernels/backend/cuda/tiles.cuh"

static_assert(2 * PERSISTENT_ITEMS_MAX <= PERSISTENT_THREADS,
              "a thread reads each word of an order");

constexpr uint64_t UNTAGGED = (uint64_t{1} << TAG_SHIFT) - 1;

static inline __device__ unsigned tag_of(uint64_t word)
{
    return static_cast<unsigned>(word >> TAG_SHIFT);
}

static inline __device__ unsigned count_of(uint64_t second_word)
{
    return static_cast<unsigned>((second_word & UNTAGGED) >> 32);
}

/* A whole warp calls this. Each lane gets a watched word of the next order, or 0 if time is up. */
static inline __device__ uint64_t await_order(const Mailbox *mailbox, unsigned last_tag,
                                              long long until)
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

/* `life` and `patience` are in cycles. The kernel is launched for the order that is out, and so
 * takes any tag at first.
 *
 * A whole warp calls `answer`. Lanes 0 and 1 return the item's two words, of 63 bits each. It must
 * read with __ldcv, because a cache may still hold what an earlier job had at the same address. */
template <uint64_t (*answer)(const uint8_t *item, unsigned size, unsigned lane)>
__global__ void __launch_bounds__(PERSISTENT_THREADS, 2)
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
        for (unsigned i = threadIdx.x / WARP_THREADS; i < count;
             i += PERSISTENT_THREADS / WARP_THREADS) {
            const unsigned lane = threadIdx.x % WARP_THREADS;
            const uint64_t word = answer(reinterpret_cast<const uint8_t *>(order[2 * i] & UNTAGGED),
                                         static_cast<unsigned>(order[2 * i + 1]), lane);

            if (lane < 2)
                static_cast<volatile uint64_t *>(mailbox->answers)[2 * i + lane] = ANSWERED | word;
        }
        stays = __syncthreads_and(count && clock64() < end);
    }
    /* Whoever sees that it has exited must see all its answers. */
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0)
        *static_cast<volatile uint64_t *>(&mailbox->exited) = number;
}

#endif
