/* Makes a bundle from files. They are read and never mapped, because they may change meanwhile. */
#include "proto/model/layout.h"
#include "proto/model/onnx.h"
#include "proto/model_bundle.h"
#include "proto/util/shm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_BYTES (256 * KIB)

struct member {
    char *name;
    uint64_t needed_bytes;
    struct bundle_row row;
};

struct writer {
    int fd;
    uint64_t size;
    uint32_t count;
    struct member members[MODEL_FILES_MAX]; /* sorted by name */
    char folder[PATH_MAX];                  /* of the model's path, with links resolved */
    char real_folder[PATH_MAX];             /* of the file that the path leads to */
    char path[PATH_MAX + WEIGHTS_NAME_MAX + 1];
    char real_path[PATH_MAX];
    uint8_t chunk[CHUNK_BYTES];
};

static enum status fail_to_read(struct error *error)
{
    error_format(error, errno == ENOMEM ? STATUS_NO_MEMORY : STATUS_BAD_MODEL, errno,
                 "cannot read the file");
    return error_status(error);
}

static enum status put(struct writer *writer, const void *bytes, uint64_t size, struct error *error)
{
    for (const uint8_t *at = bytes; size;) {
        const ssize_t written = pwrite(writer->fd, at, size, (off_t)writer->size);

        if (written < 0 && errno != EINTR)
            return failure_errno(error, "cannot copy the file to shared memory");
        if (written > 0) {
            at += written;
            size -= (uint64_t)written;
            writer->size += (uint64_t)written;
        }
    }
    return STATUS_OK;
}

static enum status copy(struct writer *writer, int fd, struct member *member, struct error *error)
{
    struct stat before;
    struct stat after;

    if (fstat(fd, &before) < 0)
        return fail_to_read(error);
    if (!S_ISREG(before.st_mode))
        return failure(error, STATUS_BAD_MODEL, "it is %s",
                       S_ISDIR(before.st_mode) ? "a folder: name the .onnx file in it"
                                               : "not a regular file");

    const uint64_t size = (uint64_t)before.st_size;
    uint64_t copied = 0;
    if (!*member->name && (pread(fd, writer->chunk, ONNX_HEAD_BYTES, 0) < 0
                               ? fail_to_read(error)
                               : onnx_check_head(writer->chunk, size, error)))
        return error_status(error);
    if (size < member->needed_bytes)
        return failure(error, STATUS_BAD_MODEL,
                       "the file is %" PRIu64 " bytes, and the model needs %" PRIu64
                       ": it is cut short, a Git LFS pointer, or another model's",
                       size, member->needed_bytes);
    writer->size = round_up(writer->size, BUNDLE_ALIGNMENT);
    member->row = (struct bundle_row){.offset = writer->size, .size = size};
    for (ssize_t got = 1; got && copied < size;) {
        got = read(fd, writer->chunk, min_u64(size - copied, CHUNK_BYTES));
        if (got < 0 && errno != EINTR)
            return fail_to_read(error);
        if (got > 0 && put(writer, writer->chunk, (uint64_t)got, error))
            return error_status(error);
        copied += got > 0 ? (uint64_t)got : 0;
    }
    if (fstat(fd, &after) < 0)
        return fail_to_read(error);
    if (copied != size || after.st_size != before.st_size ||
        memcmp(&after.st_mtim, &before.st_mtim, sizeof after.st_mtim) != 0)
        return failure(error, STATUS_BAD_MODEL, "the file changed while it was read: try again");
    return STATUS_OK;
}

static enum status add_file(struct writer *writer, const char *path, struct member *member,
                            struct error *error)
{
    /* Opening a FIFO would otherwise wait for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    const enum status status = fd < 0 ? fail_to_read(error) : copy(writer, fd, member, error);

    fd_close(&fd);
    return status;
}

static enum status note_file(void *context, const char *name, uint64_t end, struct error *error)
{
    struct writer *writer = context;
    struct member *member = writer->members;
    const struct member *last = member + writer->count;

    for (size_t count = writer->count; count;) {
        const size_t half = count / 2;
        const bool is_after = strcmp(member[half].name, name) < 0;

        member += is_after ? half + 1 : 0;
        count = is_after ? count - half - 1 : half;
    }
    if (member == last || strcmp(member->name, name) != 0) {
        if (writer->count == MODEL_FILES_MAX)
            return failure(error, STATUS_LIMIT,
                           "the model is in more than %u files: save its weights in one",
                           MODEL_FILES_MAX);

        char *kept = strdup(name);
        if (!kept)
            return failure_memory(error);
        memmove(member + 1, member, (size_t)(last - member) * sizeof *member);
        *member = (struct member){.name = kept};
        writer->count++;
    }
    member->needed_bytes = max_u64(member->needed_bytes, end);
    return STATUS_OK;
}

static enum status note_weights(struct writer *writer, struct error *error)
{
    const struct bundle_row row = writer->members[0].row;
    /* If another thread forked, a shared mapping would outlive this call and prevent the seal. */
    void *mapped = mmap(NULL, writer->size, PROT_READ, MAP_PRIVATE, writer->fd, 0);

    if (mapped == MAP_FAILED)
        return failure_errno(error, "cannot map the model");

    const enum status status =
        onnx_find_weights((const uint8_t *)mapped + row.offset, row.size, note_file, writer, error);
    shm_unmap(mapped, writer->size);
    return status;
}

static enum status find_folders(struct writer *writer, const char *path, struct error *error)
{
    (void)snprintf(writer->path, sizeof writer->path, "%s", path);
    if (!realpath(dirname(writer->path), writer->folder) || !realpath(path, writer->real_path))
        return fail_to_read(error);
    (void)snprintf(writer->real_folder, sizeof writer->real_folder, "%s",
                   dirname(writer->real_path));
    return STATUS_OK;
}

static bool is_inside(const char *path, const char *folder)
{
    const size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/');
}

/* In the Hugging Face cache, a model and its weights are links into one other folder. */
static enum status add_weights(struct writer *writer, struct member *member, struct error *error)
{
    (void)snprintf(writer->path, sizeof writer->path, "%s/%s", writer->folder, member->name);
    if (!realpath(writer->path, writer->real_path))
        return errno == ENOENT ? failure(error, STATUS_BAD_MODEL,
                                         "there is no such file: put it beside the model")
                               : fail_to_read(error);
    if (!is_inside(writer->real_path, writer->folder) &&
        !is_inside(writer->real_path, writer->real_folder))
        return failure(error, STATUS_BAD_MODEL,
                       "it is a link out of the model's folder: put the file itself there");
    return add_file(writer, writer->real_path, member, error);
}

static enum status finish(struct writer *writer, struct error *error)
{
    struct bundle_header header = {.file_count = writer->count};

    for (struct member *member = writer->members; member < writer->members + writer->count;
         member++) {
        member->row.name_offset = writer->size;
        if (put(writer, member->name, strlen(member->name) + 1, error))
            return error_status(error);
    }
    header.table_offset = writer->size = round_up(writer->size, BUNDLE_ALIGNMENT);
    for (uint32_t i = 0; i < writer->count; i++)
        if (put(writer, &writer->members[i].row, sizeof(struct bundle_row), error))
            return error_status(error);
    memcpy(header.magic, BUNDLE_MAGIC, sizeof header.magic);
    if (pwrite(writer->fd, &header, sizeof header, 0) != sizeof header)
        return failure_errno(error, "cannot copy the file to shared memory");
    return bundle_seal(writer->fd, error);
}

static enum status write_bundle(struct writer *writer, const char *path, struct error *error)
{
    if (bundle_open(&writer->fd, error) || note_file(writer, "", 0, error) ||
        add_file(writer, path, writer->members, error) || note_weights(writer, error) ||
        (writer->count > 1 && find_folders(writer, path, error)))
        return error_status(error);
    for (uint32_t i = 1; i < writer->count; i++)
        if (add_weights(writer, &writer->members[i], error))
            return failure(error, error_status(error), "its weights \"%.50s\": %s",
                           writer->members[i].name, error->message);
    return finish(writer, error);
}

enum status bundle_open(int *fd, struct error *error)
{
    *fd = memfd_create("cubatch-model", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return *fd < 0 ? failure_errno(error, "cannot make shared memory for the model") : STATUS_OK;
}

enum status bundle_seal(int fd, struct error *error)
{
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return failure_errno(error, "cannot seal the model's shared memory");
    return STATUS_OK;
}

enum status bundle_create(const char *path, int *fd, uint64_t *size, struct error *error)
{
    /* A long path loses its start, so that the message keeps its end. */
    const size_t hidden = strlen(path) > 70 ? strlen(path) - 67 : 0;
    struct writer *writer = calloc(1, sizeof *writer);

    *fd = -1;
    if (!writer)
        return failure_memory(error);
    writer->size = sizeof(struct bundle_header);

    const enum status status = write_bundle(writer, path, error);
    if (status) {
        fd_close(&writer->fd);
        error_format(error, status, 0, "%s%s: %s", hidden ? "..." : "", path + hidden,
                     error->message);
    }
    *fd = writer->fd;
    *size = writer->size;
    for (uint32_t i = 0; i < writer->count; i++)
        free(writer->members[i].name);
    free(writer);
    return status;
}
