#include "client/lib/staging.h"

#include "client/lib/regions.h"
#include "proto/bounds.h"

#include <stdlib.h>

#define BYTES_MIN (256 * KIB)
/* Sizes up to this one are powers of two, so that items of every size reuse a few regions. */
#define DOUBLING_BYTES_MAX (64 * MIB)
#define IDLE_BYTES_MAX (256 * MIB)

static struct staging *take_smallest_fit(cubatch *gpu, uint64_t size)
{
    struct staging *best = NULL;

    pthread_mutex_lock(&gpu->lock);
    list_for_each (node, &gpu->idle_staging) {
        struct staging *staging = container_of(node, struct staging, link);

        if (staging->region.size >= size && (!best || staging->region.size <= best->region.size))
            best = staging;
    }
    if (best)
        list_remove(&best->link);
    pthread_mutex_unlock(&gpu->lock);
    return best;
}

enum status staging_borrow(cubatch *gpu, uint64_t size, struct staging **borrowed,
                           struct error *error)
{
    uint64_t bytes = BYTES_MIN;

    *borrowed = take_smallest_fit(gpu, size);
    if (*borrowed)
        return STATUS_OK;
    while (bytes < size && bytes < DOUBLING_BYTES_MAX)
        bytes *= 2;

    struct staging *staging = calloc(1, sizeof *staging);
    if (!staging)
        return failure_memory(error);
    staging->region = (struct region){.size = max_u64(bytes, size), .is_internal = true};
    enum status status = region_create(gpu, &staging->region, error);
    if (status) {
        free(staging);
        return status;
    }
    list_init(&staging->link);
    *borrowed = staging;
    return STATUS_OK;
}

static void destroy(cubatch *gpu, struct staging *staging)
{
    region_destroy(gpu, staging->region.data, true);
    free(staging);
}

void staging_return(cubatch *gpu, struct staging *staging)
{
    struct list surplus;
    uint64_t idle_bytes = 0;

    if (staging->region.size > IDLE_BYTES_MAX) {
        destroy(gpu, staging);
        return;
    }
    list_init(&surplus);
    pthread_mutex_lock(&gpu->lock);
    list_append(&gpu->idle_staging, &staging->link);
    list_for_each (node, &gpu->idle_staging)
        idle_bytes += container_of(node, struct staging, link)->region.size;
    while (idle_bytes > IDLE_BYTES_MAX) {
        struct list *oldest = gpu->idle_staging.next;

        idle_bytes -= container_of(oldest, struct staging, link)->region.size;
        list_remove(oldest);
        list_append(&surplus, oldest);
    }
    pthread_mutex_unlock(&gpu->lock);
    list_for_each (node, &surplus)
        destroy(gpu, container_of(node, struct staging, link));
}

void staging_clear(cubatch *gpu)
{
    list_for_each (node, &gpu->idle_staging)
        free(container_of(node, struct staging, link));
}
