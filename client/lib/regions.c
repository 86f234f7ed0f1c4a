/* Regions, and finding the one that an address is in. */
#include "client/lib/connection.h"

#include "proto/util/shm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

/* The number of regions that start at or below the address. */
static size_t count_up_to(const cubatch *gpu, const void *address)
{
    size_t low = 0;
    size_t high = gpu->region_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if ((uintptr_t)gpu->regions[middle].data <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct region *region_find(const cubatch *gpu, const void *address)
{
    size_t count = count_up_to(gpu, address);
    const struct region *region = count ? &gpu->regions[count - 1] : NULL;

    return region && (uintptr_t)address - (uintptr_t)region->data < region->size ? region : NULL;
}

static enum status remember(cubatch *gpu, const struct region *region, struct error *error)
{
    pthread_mutex_lock(&gpu->lock);
    size_t at = count_up_to(gpu, region->data);
    struct region *regions = reallocarray(gpu->regions, gpu->region_count + 1, sizeof *regions);

    if (regions) {
        memmove(regions + at + 1, regions + at, (gpu->region_count++ - at) * sizeof *regions);
        regions[at] = *region;
        gpu->regions = regions;
    }
    pthread_mutex_unlock(&gpu->lock);
    return regions ? STATUS_OK : failure_memory(error);
}

/* Pages made here count against this process's cgroup, and spare the daemon's one pinning thread
 * the work. Whatever is left undone, the daemon does once it has accepted the size. */
static void make_pages(int fd, uint64_t size)
{
    struct sysinfo info;

    if (sysinfo(&info) == 0 && size <= (uint64_t)info.freeram * info.mem_unit / 2)
        (void)fallocate(fd, 0, 0, (off_t)size);
}

enum status region_create(cubatch *gpu, struct region *region, struct error *error)
{
    const uint64_t size = region->size;
    struct wire_fds fds = {.fds = {-1}, .count = 1};
    cJSON *result = NULL;
    void *data = NULL;

    if (size == 0)
        return failure(error, STATUS_BAD_REQUEST, "a region cannot be empty");
    enum status status = shm_create("cubatch-region", size, &fds.fds[0], error);
    if (!status) {
        make_pages(fds.fds[0], size);
        status = control_call(gpu, control_request("map"), &fds, &result, NULL, error);
    }
    if (!status && json_get_u64(result, "handle", true, &region->handle, error))
        status = failure(error, STATUS_PROTOCOL, "the daemon gave the region no handle");
    if (!status)
        status = shm_map(fds.fds[0], size, &data, error);
    region->data = data;
    if (!status)
        status = remember(gpu, region, error);
    if (status && region->handle) {
        shm_unmap(data, size);
        control_give_back(gpu, "unmap", region->handle);
    }
    cJSON_Delete(result);
    wire_fds_close(&fds);
    return status;
}

bool region_destroy(cubatch *gpu, const void *data, bool for_staging)
{
    struct region region = {0};

    pthread_mutex_lock(&gpu->lock);
    size_t after = count_up_to(gpu, data);
    if (after && gpu->regions[after - 1].data == data &&
        gpu->regions[after - 1].for_staging == for_staging) {
        region = gpu->regions[after - 1];
        memmove(gpu->regions + after - 1, gpu->regions + after,
                (gpu->region_count-- - after) * sizeof region);
    }
    pthread_mutex_unlock(&gpu->lock);
    if (!region.data)
        return false;
    control_give_back(gpu, "unmap", region.handle);
    shm_unmap(region.data, region.size);
    return true;
}

void regions_clear(cubatch *gpu)
{
    for (size_t i = 0; i < gpu->region_count; i++)
        shm_unmap(gpu->regions[i].data, gpu->regions[i].size);
    free(gpu->regions);
}

int cubatch_region_alloc(cubatch *gpu, uint64_t size, void **data)
{
    struct error *error = last_error();
    struct region region = {.size = size};

    if (data)
        *data = NULL;
    if (connection_check(gpu, data, error) || region_create(gpu, &region, error))
        return error_status(error);
    *data = region.data;
    return STATUS_OK;
}

int cubatch_region_free(cubatch *gpu, void *data)
{
    struct error *error = last_error();

    if (connection_check(gpu, true, error))
        return error_status(error);
    if (data && !region_destroy(gpu, data, false))
        return failure(error, STATUS_BAD_HANDLE,
                       "the address is not the start of one of this connection's regions");
    return STATUS_OK;
}
