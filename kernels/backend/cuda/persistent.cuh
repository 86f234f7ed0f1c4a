/* The express way for small items of `stats`: no launch, and no wait on a stream.
 *
 * A clerk is a kernel of one block that stays on a lane for a millisecond, at the full clock. It
 * watches a mailbox in pinned memory for orders, and writes its answers there. Every word that
 * is watched says by itself whether it is new, so the clerk needs no fence.
 */
#ifndef KERNELS_BACKEND_CUDA_PERSISTENT_CUH
#define KERNELS_BACKEND_CUDA_PERSISTENT_CUH

#include "kernels/backend/op.h"

#include <cuda_runtime.h>

/* With no launch to pay for, batches can be short, and the worker and the GPU then overlap. */
constexpr unsigned PERSISTENT_ITEMS_MAX = 128;

struct Mailbox;

/* One lane's. It starts as zeros. The host and the device must share addresses. */
class Persistent
{
  public:
    cudaError_t open(int device, cudaStream_t lane);
    cudaError_t close();

    /* For a launch whose table the host can read. */
    bool suits(const launch &work) const;
    cudaError_t start(const launch &work);

    bool is_busy() const
    {
        return count > 0;
    }

    /* Writes the records once all are answered. Until then, gives cudaErrorNotReady. */
    cudaError_t poll();

    /* Must come before any other work on the lane, which would otherwise wait for the clerk. */
    void stop_kernel();

  private:
    void post();
    cudaError_t launch_kernel();
    bool kernel_has_exited() const;
    bool is_answered() const;

    cudaStream_t stream;
    Mailbox *mailbox;
    const struct stats_op *ops; /* of the order that is out */
    unsigned count;
    unsigned posted; /* items that have watched words in the mailbox */
    int clock_khz;
    uint8_t tag;         /* of the last order */
    bool may_be_running; /* that may still be there */
    bool is_dense;       /* orders come so often that a clerk should wait for the next */
    uint64_t launches;   /* hired so far, and so the last one's number */
    uint64_t ordered_ns;
    uint64_t check_ns;
};

#endif
