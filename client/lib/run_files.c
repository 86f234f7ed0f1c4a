/* The blocking call cubatch_run_files. It reads files straight into a staging region until that is
 * full, and then runs their jobs together. That is one round. */
#include "client/lib/errors.h"
#include "client/lib/result.h"
#include "client/lib/staging.h"
#include "proto/bounds.h"
#include "proto/util/shm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file's size is known only once it is open, so a round's staging is chosen by a guess. It is
 * low enough that the pool keeps the staging of all of a loader's threads. */
#define GUESSED_FILE_BYTES (128 * KIB)
#define ROUND_BYTES (32 * MIB)
#define ROUND_JOBS SLOTS_OF_A_KIND

struct round {
    cubatch *gpu;
    const char *text;
    struct cubatch_result *all_results; /* These are the caller's. */
    size_t capacity;
    size_t count;
    struct cubatch_job *jobs;
    struct cubatch_result *results;
    size_t *positions; /* of its jobs among the caller's */
    struct staging *staging;
    uint64_t staged_bytes;
};

static void run_round(struct round *round)
{
    /* Each job's failure is in its result. */
    if (round->count)
        (void)cubatch_run_many(round->gpu, round->text, round->jobs, round->count, round->results);
    for (size_t i = 0; i < round->count; i++)
        round->all_results[round->positions[i]] = round->results[i];
    round->count = 0;
    round->staged_bytes = 0;
}

/* Finds room for a file in the staging. If it is too full, the round's jobs are run first. */
static enum status reserve(struct round *round, uint64_t size, uint8_t **room, struct error *error)
{
    const uint64_t needed = round_up(size, STAGING_ALIGNMENT);
    const uint64_t guess = min_u64(round->capacity * GUESSED_FILE_BYTES, ROUND_BYTES);

    if (round->staging && round->staged_bytes + needed > round->staging->region.size) {
        run_round(round);
        if (needed > round->staging->region.size) {
            staging_return(round->gpu, round->staging);
            round->staging = NULL;
        }
    }
    if (!round->staging &&
        staging_borrow(round->gpu, max_u64(needed, guess), &round->staging, error))
        return error_status(error);
    *room = round->staging->region.data + round->staged_bytes;
    round->staged_bytes += needed;
    return STATUS_OK;
}

static enum status measure_file(int fd, uint64_t *size, struct error *error)
{
    struct stat about;

    if (fstat(fd, &about) < 0)
        return failure_errno(error, "cannot examine the file");
    if (!S_ISREG(about.st_mode))
        return failure(error, STATUS_SYSTEM, "cannot read the file: it is %s",
                       S_ISDIR(about.st_mode) ? "a folder" : "not a regular file");
    *size = (uint64_t)about.st_size;
    if (*size > IMAGE_FILE_BYTES_MAX)
        return failure(error, STATUS_LIMIT,
                       "the file has %" PRIu64 " bytes, and the limit is %" PRIu64, *size,
                       IMAGE_FILE_BYTES_MAX);
    return STATUS_OK;
}

static enum status read_whole(int fd, uint8_t *room, uint64_t size, struct error *error)
{
    for (uint64_t done = 0; done < size;) {
        const ssize_t count = read(fd, room + done, size - done);

        if (count == 0)
            return failure(error, STATUS_SYSTEM, "the file became shorter while it was read");
        if (count < 0 && errno != EINTR)
            return failure_errno(error, "cannot read the file");
        done += count > 0 ? (uint64_t)count : 0;
    }
    return STATUS_OK;
}

/* A fault of the file's own goes in `fault`. The call fails only if no file could have been read.
 */
static enum status stage_file(struct round *round, const char *path, struct cubatch_input *input,
                              struct error *fault, struct error *error)
{
    enum status status = STATUS_OK;
    uint8_t *room = NULL;
    uint64_t size = 0;
    int fd = -1;

    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    do
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    while (fd < 0 && errno == EINTR);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return failure_errno(error, "cannot open any more files");
    if (fd < 0) {
        (void)failure_errno(fault, "cannot open the file");
    } else if (!measure_file(fd, &size, fault) && size) {
        status = reserve(round, size, &room, error);
        if (!status)
            (void)read_whole(fd, room, size, fault);
    }
    fd_close(&fd);
    *input = (struct cubatch_input){.data = room, .size = size};
    return status;
}

static enum status add_job(struct round *round, struct cubatch_job job, const char *path,
                           size_t position, struct error *error)
{
    struct error fault;

    fault.status = STATUS_OK;
    if (round->count == round->capacity)
        run_round(round);
    if (path && (job.input->data || job.input->buffer || job.input->size))
        (void)failure(&fault, STATUS_BAD_REQUEST, "the job has an input, and a path too");
    else if (path && stage_file(round, path, job.input, &fault, error))
        return error_status(error);
    if (fault.status) {
        result_fail(&round->all_results[position], job.tag, &fault);
    } else {
        round->positions[round->count] = position;
        round->jobs[round->count++] = job;
    }
    return STATUS_OK;
}

static enum status allocate_round(struct round *round, struct error *error)
{
    round->jobs = malloc(round->capacity * sizeof *round->jobs);
    round->results = malloc(round->capacity * sizeof *round->results);
    round->positions = malloc(round->capacity * sizeof *round->positions);
    return round->jobs && round->results && round->positions ? STATUS_OK : failure_memory(error);
}

int cubatch_run_files(cubatch *gpu, const char *pipeline, const struct cubatch_job *jobs,
                      const char *const *paths, size_t count, struct cubatch_result *results)
{
    struct round round = {.gpu = gpu,
                          .text = pipeline,
                          .all_results = results,
                          .capacity = min_u64(max_u64(count, 1), ROUND_JOBS)};
    struct error error; /* Running a round overwrites the thread's last error. */
    size_t added = 0;

    if (count && (!jobs || !paths || !results))
        return failure(last_error(), STATUS_BAD_REQUEST, "an argument is NULL");

    enum status status = connection_check(gpu, true, &error);
    if (!status)
        status = allocate_round(&round, &error);
    while (!status && added < count) {
        status = add_job(&round, jobs[added], paths[added], added, &error);
        added += !status;
    }
    run_round(&round);
    for (; added < count; added++)
        result_fail(&results[added], jobs[added].tag, &error);
    if (round.staging)
        staging_return(gpu, round.staging);
    free(round.positions);
    free(round.results);
    free(round.jobs);
    if (status)
        *last_error() = error;
    return status;
}
