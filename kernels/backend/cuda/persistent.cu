#include "kernels/backend/cuda/persistent.cuh"
#include "kernels/backend/cuda/tiles.cuh"
#include "proto/util/clock.h"

#include <cstring>

namespace
{

/* The kernel's life is short because the driver's unpinning and loading wait for every kernel, and
 * so do other processes' kernels. */
constexpr uint64_t LIFE_NS = NS_PER_MS;
/* It exits sooner if no order comes for this long. */
constexpr uint64_t PATIENCE_NS = 100 * NS_PER_US;
/* Only the stream can say that the context is lost, so a slow order asks it this often. */
constexpr uint64_t CHECK_NS = 100 * NS_PER_US;

uint64_t read(const uint64_t &word)
{
    return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

void write(uint64_t &word, uint64_t value)
{
    __atomic_store_n(&word, value, __ATOMIC_RELEASE);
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
    return mailbox && work.code->cuda->persistent && (!code || code == work.code) &&
           launch_is_flat(&work) && work.op_count <= PERSISTENT_ITEMS_MAX;
}

const reduce_op &Persistent::item(unsigned index) const
{
    return *reinterpret_cast<const reduce_op *>(ops + index * code->op_size);
}

/* The watched words go last. Those that the last order had beyond this one are wiped, so that none
 * is ever more than one order old. */
void Persistent::post()
{
    const unsigned used = min(max(count, 1U), WATCHED_ITEMS);

    tag = static_cast<uint8_t>(tag % UINT8_MAX + 1);
    memset(mailbox->answers, 0, 2 * sizeof(uint64_t) * count);
    for (unsigned i = max(max(count, used), posted); i--;) {
        const reduce_op ordered = i < count ? item(i) : reduce_op{};
        const uint64_t tagged = i < used ? uint64_t{tag} << TAG_SHIFT : 0;

        write(mailbox->orders[2 * i], tagged | reinterpret_cast<uintptr_t>(ordered.in));
        write(mailbox->orders[2 * i + 1], tagged | uint64_t{count} << 32 | ordered.size);
    }
    posted = used;
}

cudaError_t Persistent::launch_kernel()
{
    auto life = static_cast<long long>(LIFE_NS * clock_khz / NS_PER_MS);
    auto patience = static_cast<long long>(is_dense ? PATIENCE_NS * clock_khz / NS_PER_MS : 0);
    void *arguments[] = {&mailbox, &++launches, &life, &patience};
    const cudaError_t result =
        cudaLaunchKernel(reinterpret_cast<const void *>(code->cuda->persistent->kernel), dim3(1),
                         dim3(PERSISTENT_THREADS), arguments, 0, stream);

    may_be_running = result == cudaSuccess;
    return result;
}

bool Persistent::kernel_has_exited() const
{
    return !may_be_running || read(mailbox->exited) == launches;
}

/* This looks from the end, so as to leave alone the cache lines that are still being written. */
bool Persistent::is_answered() const
{
    for (unsigned i = 2 * count; i--;)
        if (!read(mailbox->answers[i]))
            return false;
    return true;
}

cudaError_t Persistent::start(const launch &work)
{
    code = work.code;
    ops = static_cast<const uint8_t *>(work.ops);
    count = static_cast<unsigned>(work.op_count);
    post();

    const uint64_t now_ns = clock_now_ns();
    is_dense = now_ns - ordered_ns < PATIENCE_NS;
    ordered_ns = now_ns;
    check_ns = now_ns + CHECK_NS;

    /* A kernel that has exited may have answered this very order first. */
    const cudaError_t result =
        kernel_has_exited() && !is_answered() ? launch_kernel() : cudaSuccess;
    count = result == cudaSuccess ? count : 0;
    return result;
}

cudaError_t Persistent::poll()
{
    const bool has_exited = kernel_has_exited();

    if (!is_answered()) {
        const uint64_t now_ns = clock_now_ns();
        cudaError_t result = has_exited ? launch_kernel() : cudaSuccess;

        if (result == cudaSuccess && now_ns >= check_ns) {
            check_ns = now_ns + CHECK_NS;
            result = cudaStreamQuery(stream);
        }
        return result == cudaSuccess ? cudaErrorNotReady : result;
    }
    for (unsigned i = 0; i < count; i++)
        code->cuda->persistent->write_record(item(i), mailbox->answers[2 * i] & ~ANSWERED,
                                             mailbox->answers[2 * i + 1] & ~ANSWERED);
    count = 0;
    return cudaSuccess;
}

void Persistent::stop_kernel()
{
    if (may_be_running)
        post();
    may_be_running = false;
}
