/* Include this in a kernel that is a step of cubatch's pipelines. One launch serves many jobs, from
 * any clients and of any sizes, so each block first finds out which item it works on:
 *
 *     #include <cubatch_kernel.h>
 *
 *     __global__ void invert(cubatch_batch batch)
 *     {
 *         const cubatch_item &item = cubatch_find_item(batch);
 *
 *         for (auto i = cubatch_index(item); i < item.in.size; i += cubatch_stride(item))
 *             item.out.data[i] = 255 - item.in.data[i];
 *     }
 *
 * The kernel must write all of its output and none of its input, because a job may run again.
 * The daemon has this header built in. The layouts never change, so compiled kernels keep working.
 */
#ifndef CUBATCH_KERNEL_H
#define CUBATCH_KERNEL_H

#define CUBATCH_BLOCK_THREADS 256U
#define CUBATCH_ITEM_ARGUMENTS 4U

/* The data has no padding, and is aligned to 16 bytes. A member that does not apply is 0. */
struct cubatch_array {
    unsigned char *data;
    unsigned long long size; /* in bytes */
    unsigned format;         /* as enum cubatch_format numbers them */
    unsigned width;
    unsigned height;
    unsigned channels;
};

struct cubatch_item {
    unsigned long long first_block; /* its first block's number within the launch */
    unsigned long long blocks;      /* how many blocks work on this item */
    struct cubatch_array in;
    struct cubatch_array out;
    double arguments[CUBATCH_ITEM_ARGUMENTS]; /* the step's numbers; 0 where none was given */
    unsigned long long reserved[2];
};

struct cubatch_batch {
    const struct cubatch_item *items;
    unsigned long long item_count;
    unsigned long long block_count;
    unsigned long long reserved[2];
};

#ifdef __CUDACC__

/* Every thread of the block calls this, once. */
__device__ inline const cubatch_item &cubatch_find_item(const cubatch_batch &batch)
{
    typedef unsigned long long word;
    __shared__ cubatch_item item;

    /* The table may lie in host memory, so it is read in one piece. */
    if (threadIdx.x < sizeof item / sizeof(word)) {
        const bool one_each = batch.item_count == batch.block_count;
        word low = one_each ? blockIdx.x : 0;

        for (word high = one_each ? low : batch.item_count; low + 1 < high;) {
            const word middle = low + (high - low) / 2;

            if (batch.items[middle].first_block <= blockIdx.x)
                low = middle;
            else
                high = middle;
        }
        ((word *)&item)[threadIdx.x] = ((const word *)&batch.items[low])[threadIdx.x];
    }
    __syncthreads();
    return item;
}

/* These two give this thread's number among its item's threads, and the count of those threads. */
__device__ inline unsigned long long cubatch_index(const cubatch_item &item)
{
    return (blockIdx.x - item.first_block) * CUBATCH_BLOCK_THREADS + threadIdx.x;
}

__device__ inline unsigned long long cubatch_stride(const cubatch_item &item)
{
    return item.blocks * CUBATCH_BLOCK_THREADS;
}

#endif
#endif
