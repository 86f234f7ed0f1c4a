#include "npy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fixed, so that the count of frames can be written last. */
#define HEADER_BYTES 128
#define PREAMBLE_BYTES 10

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define ORDER "<"
#else
#define ORDER ">"
#endif

static bool cannot_write(const struct npy *npy, struct problem *problem)
{
    return fail(problem, "cannot write %s: %s", npy->path, strerror(errno));
}

static bool write_header(const struct npy *npy)
{
    const struct cubatch_shape *shape = &npy->shape;
    const bool flat = shape->format == CUBATCH_F32;
    const char *type = flat || shape->format == CUBATCH_TENSOR_F32 ? ORDER "f4"
                       : shape->format == CUBATCH_TENSOR_F16       ? ORDER "f2"
                                                                   : "|u1";
    char header[HEADER_BYTES] = {
        '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_BYTES - PREAMBLE_BYTES, 0};
    char axes[48] = "";

    if (type[1] == 'f' && !flat)
        (void)snprintf(axes, sizeof axes, "%u, %u, %u", shape->channels, shape->height,
                       shape->width);
    else if (!flat)
        (void)snprintf(axes, sizeof axes, "%u, %u%s", shape->height, shape->width,
                       shape->channels == 3 ? ", 3" : "");

    int length = snprintf(header + PREAMBLE_BYTES, HEADER_BYTES - PREAMBLE_BYTES,
                          "{'descr': '%s', 'fortran_order': False, 'shape': (%" PRIu64 ", %s), }",
                          type, npy->bytes / (flat ? sizeof(float) : shape->size), axes);
    if (length < 0 || length >= HEADER_BYTES - PREAMBLE_BYTES) {
        errno = EOVERFLOW;
        return false;
    }
    memset(header + PREAMBLE_BYTES + length, ' ', (size_t)(HEADER_BYTES - PREAMBLE_BYTES - length));
    header[HEADER_BYTES - 1] = '\n';
    return lseek(npy->fd, 0, SEEK_SET) == 0 && write_all(npy->fd, header, sizeof header);
}

bool npy_create(struct npy *npy, const char *path, const struct cubatch_shape *shape,
                struct problem *problem)
{
    static atomic_uint serial;
    const int directory_length = (int)(basename(path) - path);
    char directory[PATH_MAX];
    struct stat existing;

    *npy = (struct npy){.path = path, .fd = -1, .shape = *shape};
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return fail(problem, "cannot write %s: it exists, and is not a regular file", path);
    errno = ENAMETOOLONG;
    if (snprintf(directory, sizeof directory, "%.*s.", directory_length, path) >= PATH_MAX ||
        snprintf(npy->temporary, sizeof npy->temporary, "%.*s.cubatch-%d-%u.part", directory_length,
                 path, getpid(), atomic_fetch_add(&serial, 1)) >= PATH_MAX)
        return cannot_write(npy, problem);

    /* A file with no name vanishes however the process ends. Not every file system has them. */
    if (access("/proc/self/fd", X_OK) == 0)
        npy->fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (npy->fd < 0) {
        npy->fd = open(npy->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        npy->has_name = npy->fd >= 0;
    }
    return (npy->fd >= 0 && write_header(npy)) || cannot_write(npy, problem);
}

bool npy_append(struct npy *npy, const void *data, uint64_t size, struct problem *problem)
{
    npy->bytes += size;
    return write_all(npy->fd, data, size) || cannot_write(npy, problem);
}

bool npy_commit(struct npy *npy, struct problem *problem)
{
    char self[32];

    (void)snprintf(self, sizeof self, "/proc/self/fd/%d", npy->fd);
    if (!write_header(npy) ||
        (!npy->has_name && linkat(AT_FDCWD, self, AT_FDCWD, npy->temporary, AT_SYMLINK_FOLLOW) < 0))
        return cannot_write(npy, problem);
    npy->has_name = true;

    int closed = close(npy->fd);
    npy->fd = -1;
    if (closed < 0 || rename(npy->temporary, npy->path) < 0)
        return cannot_write(npy, problem);
    npy->has_name = false;
    return true;
}

void npy_close(struct npy *npy)
{
    /* The file is being thrown away, so a failure to flush it is no loss. */
    if (npy->fd >= 0)
        (void)close(npy->fd);
    if (npy->has_name && unlink(npy->temporary) < 0)
        complain("cannot remove %s: %s", npy->temporary, strerror(errno));
}
