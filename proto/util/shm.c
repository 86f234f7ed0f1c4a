#include "proto/util/shm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

enum status shm_create(const char *name, uint64_t size, int *fd, struct error *error)
{
    if (size > INT64_MAX)
        return failure(error, STATUS_LIMIT, "%" PRIu64 " bytes of shared memory are too many",
                       size);
    *fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd >= 0 && ftruncate(*fd, (off_t)size) == 0 &&
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return STATUS_OK;
    fd_close(fd);
    return failure_errno(error, "cannot make %" PRIu64 " bytes of shared memory", size);
}

enum status shm_inspect(int fd, uint64_t *size, uint64_t *inode, struct error *error)
{
    /* The seals are checked first, because stat could block on a file system that the client
     * serves. */
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    if (seals < 0)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the descriptor is not a memfd: make it with memfd_create");
    if (!(seals & F_SEAL_SHRINK))
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the memfd is not sealed against shrinking: create it with "
                       "MFD_ALLOW_SEALING and add F_SEAL_SHRINK");

    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstatfs(fd, &system) < 0 || fstat(fd, &file) < 0)
        return failure_errno(error, "cannot inspect the memfd");
    if ((seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) || (flags & O_ACCMODE) != O_RDWR)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the memfd is not open for reading and writing, or has a write seal");
    if ((uint32_t)system.f_type == HUGETLBFS_MAGIC)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the memfd is hugetlb memory: create it without MFD_HUGETLB");
    if (file.st_size <= 0)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the memfd is empty: set its size with ftruncate");
    *size = (uint64_t)file.st_size;
    *inode = file.st_ino;
    return STATUS_OK;
}

enum status shm_map(int fd, uint64_t size, void **memory, struct error *error)
{
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (mapped == MAP_FAILED)
        return failure_errno(error, "cannot map %" PRIu64 " bytes of shared memory", size);
    *memory = mapped;
    return STATUS_OK;
}

void shm_unmap(void *memory, uint64_t size)
{
    /* Unmapping the whole of a mapping cannot fail. */
    if (memory)
        (void)munmap(memory, size);
}

void fd_close(int *fd)
{
    int saved_errno = errno;

    /* Linux frees the descriptor whatever close returns, and none of ours has data to flush. */
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
    errno = saved_errno;
}

void event_raise(int fd)
{
    /* This fails only if the count is at its maximum, and then the eventfd is readable already. */
    (void)eventfd_write(fd, 1);
}

void event_clear(int fd)
{
    eventfd_t count = 0;

    /* This fails only if the count is zero already. */
    (void)eventfd_read(fd, &count);
}
