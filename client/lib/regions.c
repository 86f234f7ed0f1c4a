#include "client/lib/regions.h"

#include "client/lib/control.h"
#include "client/lib/errors.h"
#include "proto/util/shm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

static enum status add_to_table(cubatch *gpu, const struct region *region, struct error *error)
{
    pthread_mutex_lock(&gpu->lock);
    const bool added = region_table_add(&gpu->regions, region);
    pthread_mutex_unlock(&gpu->lock);
    return added ? STATUS_OK : failure_memory(error);
}

/* Pages that are allocated here count against this process's cgroup, and they save work for the
 * daemon's one pinning thread. The daemon allocates any that are missing, once it has accepted the
 * size. */
static void allocate_pages(int fd, uint64_t size)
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
        allocate_pages(fds.fds[0], size);
        status = control_call(gpu, control_request("map"), &fds, &result, NULL, error);
    }
    if (!status && json_get_u64(result, "handle", true, &region->handle, error))
        status = failure(error, STATUS_PROTOCOL, "the daemon gave the region no handle");
    if (!status)
        status = shm_map(fds.fds[0], size, &data, error);
    region->data = data;
    if (!status)
        status = add_to_table(gpu, region, error);
    if (status && region->handle) {
        shm_unmap(data, size);
        control_release(gpu, "unmap", region->handle);
    }
    cJSON_Delete(result);
    wire_fds_close(&fds);
    return status;
}

bool region_destroy(cubatch *gpu, const void *data, bool is_internal)
{
    struct region region = {0};

    pthread_mutex_lock(&gpu->lock);
    const struct region *found = region_table_find(&gpu->regions, data);
    if (found && found->data == data && found->is_internal == is_internal) {
        region = *found;
        region_table_remove(&gpu->regions, found);
    }
    pthread_mutex_unlock(&gpu->lock);
    if (!region.data)
        return false;
    control_release(gpu, "unmap", region.handle);
    shm_unmap(region.data, region.size);
    return true;
}

void regions_clear(cubatch *gpu)
{
    for (size_t i = 0; i < gpu->regions.count; i++)
        shm_unmap(gpu->regions.entries[i].data, gpu->regions.entries[i].size);
    free(gpu->regions.entries);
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
