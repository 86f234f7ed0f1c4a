/* Runs small reductions with no launch, and with no wait on a stream.
 *
 * A persistent kernel is one block that stays on a lane for about a millisecond. It watches a
 * mailbox in pinned memory for orders, each a list of items, and writes two words of answer there
 * for each item. Every word that either side watches says by itself whether it is new, so the
 * kernel needs no fence.
 *
 * This is the host's side. A step provides the kernel, from persistent_kernel.cuh.
 */
#ifndef KERNELS_BACKEND_CUDA_PERSISTENT_CUH
#define KERNELS_BACKEND_CUDA_PERSISTENT_CUH

#include "kernels/backend/op.h"

#include <cuda_runtime.h>

/* With no launch to pay for, batches can be short, and the worker and the GPU then overlap. */
constexpr unsigned PERSISTENT_ITEMS_MAX = 128;

/* A warp has one item in flight, and three such kernels fill a PCIe 5 link. */
constexpr unsigned PERSISTENT_THREADS = 512;

/* These items fill the one line of the GPU's cache that the kernel watches. The rest of an order
 * costs another trip over the link. */
constexpr unsigned WATCHED_ITEMS = 8;

/* A watched word's top byte is its order's tag, which is never 0. */
constexpr unsigned TAG_SHIFT = 56;
constexpr uint64_t ANSWERED = uint64_t{1} << 63;

struct Mailbox {
    /* Each item has its address, and then the order's count above the item's size. An order of no
     * items tells the kernel to exit. */
    alignas(128) uint64_t orders[2 * PERSISTENT_ITEMS_MAX];
    alignas(128) uint64_t answers[2 * PERSISTENT_ITEMS_MAX];
    alignas(128) uint64_t exited; /* the number of the last kernel that has exited */
};

/* For a step whose op starts with a reduce_op. */
struct persistent_code {
    void (*kernel)(Mailbox *mailbox, uint64_t number, long long life, long long patience);
    /* Makes the item's partial record from its answer. */
    void (*write_record)(const reduce_op &item, uint64_t first_word, uint64_t second_word);
};

/* Each light lane has one. It starts as zeros. The host and the device must share addresses. */
class Persistent
{
  public:
    cudaError_t open(int device, cudaStream_t lane);
    cudaError_t close();

    /* The host must be able to read the launch's table. */
    bool suits(const launch &work) const;
    cudaError_t start(const launch &work);

    bool is_busy() const
    {
        return count > 0;
    }

    /* Writes the records once every item is answered. Until then it gives cudaErrorNotReady. */
    cudaError_t poll();

    /* Call this before any other work on the lane, which would otherwise wait for the kernel. */
    void stop_kernel();

  private:
    const reduce_op &item(unsigned index) const;
    void post();
    cudaError_t launch_kernel();
    bool kernel_has_exited() const;
    bool is_answered() const;

    cudaStream_t stream;
    Mailbox *mailbox;
    int clock_khz;
    const op_code *code; /* A lane serves one kind of op in this way: the first that it is given. */
    const uint8_t *ops;  /* of the order that is out */
    unsigned count;
    unsigned posted; /* the items that have watched words in the mailbox */
    uint8_t tag;     /* of the last order */
    bool may_be_running;
    bool is_dense;     /* Orders come so often that the kernel should wait for the next. */
    uint64_t launches; /* This is also the number of the last kernel. */
    uint64_t ordered_ns;
    uint64_t check_ns;
};

#endif
