#include "daemon/supervisor/session/model_file.h"

#include "proto/util/list.h"
#include "proto/util/shm.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define SEALS (F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW)

enum status model_file_inspect(int fd, uint64_t *size, struct error *error)
{
    /* The seals come first, because stat could block on a file system that the client serves. */
    const int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    if (seals < 0 || (seals & SEALS) != SEALS)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the model's descriptor is not a sealed memfd: create it with "
                       "MFD_ALLOW_SEALING, and add F_SEAL_WRITE, F_SEAL_SHRINK and F_SEAL_GROW");
    if (fstatfs(fd, &system) < 0 || fstat(fd, &file) < 0)
        return failure_errno(error, "cannot inspect the memfd");
    if ((uint32_t)system.f_type == HUGETLBFS_MAGIC)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the memfd is hugetlb memory: create it without MFD_HUGETLB");
    if (file.st_size <= 0)
        return failure(error, STATUS_BAD_MODEL, "the model is empty");
    *size = (uint64_t)file.st_size;
    return STATUS_OK;
}

enum status model_file_read(struct model_file *file, struct error *error)
{
    void *bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->fd, 0);

    if (bytes == MAP_FAILED)
        return failure_errno(error, "cannot map the model");
    file->bytes = bytes;
    return bundle_read(&file->bundle, bytes, file->size, error);
}

bool model_file_equals(const struct model_file *a, const struct model_file *b)
{
    if (a->bundle.file_count != b->bundle.file_count)
        return false;
    for (uint32_t i = 0; i < a->bundle.file_count; i++) {
        const struct bundle_file *left = &a->bundle.files[i];
        const struct bundle_file *right = &b->bundle.files[i];

        if (left->size != right->size || strcmp(left->name, right->name) != 0 ||
            memcmp(left->bytes, right->bytes, left->size) != 0)
            return false;
    }
    return true;
}

static void unmap(uv_work_t *work)
{
    const struct model_file *file = container_of(work, struct model_file, disposal);

    shm_unmap(file->bytes, file->size);
}

static void on_unmapped(uv_work_t *work, int result)
{
    (void)result;
    free(container_of(work, struct model_file, disposal));
}

void model_file_dispose(struct model_file *file, uv_loop_t *loop)
{
    if (!file)
        return;
    /* This is quick, because the mapping keeps the pages. */
    fd_close(&file->fd);
    bundle_clear(&file->bundle);
    if (!loop || !file->bytes || uv_queue_work(loop, &file->disposal, unmap, on_unmapped) < 0) {
        unmap(&file->disposal);
        free(file);
    }
}
