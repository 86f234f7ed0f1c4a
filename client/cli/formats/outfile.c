#include "client/cli/formats/outfile.h"

#include "client/cli/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const struct outfile *file, struct problem *problem)
{
    return fail(problem, "cannot write %s: %s", file->path, strerror(errno));
}

static bool create_standard(struct outfile *file, bool will_rewind, struct problem *problem)
{
    *file = (struct outfile){
        .path = "standard output", .fd = -1, .is_standard = true, .is_spooled = will_rewind};
    if (!will_rewind) {
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        return file->fd >= 0 || cannot_write(file, problem);
    }

    const char *folder = getenv("TMPDIR");
    (void)snprintf(file->temporary, sizeof file->temporary, "%s/cubatch-XXXXXX",
                   folder && *folder ? folder : "/tmp");
    file->fd = mkostemp(file->temporary, O_CLOEXEC);
    if (file->fd < 0 || unlink(file->temporary) < 0)
        return fail(problem, "cannot make %s, to gather the output in: %s", file->temporary,
                    strerror(errno));
    return true;
}

static bool send_spool(struct outfile *file, struct problem *problem)
{
    char chunk[1 << 16];
    ssize_t count = 0;

    for (off_t at = 0; (count = pread(file->fd, chunk, sizeof chunk, at)) > 0; at += count)
        if (!write_all(STDOUT_FILENO, chunk, (size_t)count))
            return cannot_write(file, problem);
    return count == 0 || cannot_write(file, problem);
}

bool outfile_create(struct outfile *file, const char *path, bool will_rewind,
                    struct problem *problem)
{
    static atomic_uint serial;
    const int directory_length = (int)(basename(path) - path);
    char directory[PATH_MAX];
    struct stat existing;

    if (strcmp(path, "-") == 0)
        return create_standard(file, will_rewind, problem);
    *file = (struct outfile){.path = path, .fd = -1};
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return fail(problem, "cannot write %s: it exists, and is not a regular file", path);
    errno = ENAMETOOLONG;
    if (snprintf(directory, sizeof directory, "%.*s.", directory_length, path) >= PATH_MAX ||
        snprintf(file->temporary, sizeof file->temporary, "%.*s.cubatch-%d-%u.part",
                 directory_length, path, getpid(), atomic_fetch_add(&serial, 1)) >= PATH_MAX)
        return cannot_write(file, problem);

    /* An unnamed file disappears however the process ends. Not every file system supports one. */
    if (access("/proc/self/fd", X_OK) == 0)
        file->fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (file->fd < 0) {
        file->fd = open(file->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
        file->has_name = file->fd >= 0;
    }
    return file->fd >= 0 || cannot_write(file, problem);
}

bool outfile_write(struct outfile *file, const void *data, size_t size, struct problem *problem)
{
    file->written += size;
    return write_all(file->fd, data, size) || cannot_write(file, problem);
}

bool outfile_write_at(const struct outfile *file, uint64_t offset, const void *data, size_t size,
                      struct problem *problem)
{
    for (size_t at = 0; at < size;) {
        const ssize_t count =
            pwrite(file->fd, (const char *)data + at, size - at, (off_t)(offset + at));

        if (count < 0 && errno != EINTR)
            return cannot_write(file, problem);
        at += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

bool outfile_read_at(const struct outfile *file, uint64_t offset, void *data, size_t size,
                     struct problem *problem)
{
    errno = EIO;
    return pread(file->fd, data, size, (off_t)offset) == (ssize_t)size ||
           cannot_write(file, problem);
}

bool outfile_rewind(struct outfile *file, struct problem *problem)
{
    return lseek(file->fd, 0, SEEK_SET) == 0 || cannot_write(file, problem);
}

bool outfile_commit(struct outfile *file, struct problem *problem)
{
    char self[32];

    if (file->is_standard)
        return !file->is_spooled || send_spool(file, problem);
    (void)snprintf(self, sizeof self, "/proc/self/fd/%d", file->fd);
    if (!file->has_name && linkat(AT_FDCWD, self, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) < 0)
        return cannot_write(file, problem);
    file->has_name = true;

    int closed = close(file->fd);
    file->fd = -1;
    if (closed < 0 || rename(file->temporary, file->path) < 0)
        return cannot_write(file, problem);
    file->has_name = false;
    return true;
}

void outfile_close(struct outfile *file)
{
    /* The file is being discarded, so it does not matter if closing it fails. */
    if (file->fd >= 0)
        (void)close(file->fd);
    if (file->has_name && unlink(file->temporary) < 0)
        print_error("cannot remove %s: %s", file->temporary, strerror(errno));
    file->fd = -1;
    file->has_name = false;
}
