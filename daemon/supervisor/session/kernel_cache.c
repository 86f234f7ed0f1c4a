#include "daemon/supervisor/session/kernel_cache.h"

#include "daemon/log.h"
#include "daemon/supervisor/server/supervisor.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define COMPILERS_MAX 2U
/* Of the kernels that no connection has. */
#define IDLE_ENTRIES_MAX 128U
#define IDLE_BYTES_MAX (128 * MIB)

static void destroy(struct cached_kernel *entry)
{
    assert(entry->users == 0 && list_is_empty(&entry->waiters) && !entry->compiler);
    list_remove(&entry->link);
    shm_unmap(entry->answer, entry->answer_size);
    shm_unmap(entry->request_bytes, entry->request_size);
    fd_close(&entry->answer_fd);
    fd_close(&entry->request_fd);
    free(entry);
}

static bool is_idle(const struct cached_kernel *entry)
{
    return entry->answer && entry->users == 0;
}

/* Those with faults go last, so that loading others does not lift a quarantine. */
static struct cached_kernel *choose_victim(const struct kernel_cache *kernel_cache)
{
    struct cached_kernel *victim = NULL;

    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a destroyed entry has left the list
    list_for_each (node, &kernel_cache->entries) {
        struct cached_kernel *entry = container_of(node, struct cached_kernel, link);

        if (is_idle(entry) && (!victim || entry->last_fault_ns < victim->last_fault_ns))
            victim = entry;
    }
    return victim;
}

static void trim(struct kernel_cache *kernel_cache)
{
    uint64_t bytes = 0;
    unsigned count = 0;

    list_for_each (node, &kernel_cache->entries) {
        const struct cached_kernel *entry = container_of(node, struct cached_kernel, link);

        count += is_idle(entry);
        bytes += is_idle(entry) ? entry->request_size + entry->answer_size : 0;
    }
    while (count > IDLE_ENTRIES_MAX || bytes > IDLE_BYTES_MAX) {
        struct cached_kernel *victim = choose_victim(kernel_cache);

        assert(victim);
        count--;
        bytes -= victim->request_size + victim->answer_size;
        destroy(victim);
    }
}

void kernel_cache_release(struct cached_kernel *entry)
{
    struct kernel_cache *kernel_cache = entry->kernel_cache;

    list_remove(&entry->link);
    list_append(&kernel_cache->entries, &entry->link);
    if (--entry->users == 0)
        trim(kernel_cache);
}

static void tell_waiters(struct cached_kernel *entry, const struct compiled *answer)
{
    entry->users++;
    while (!list_is_empty(&entry->waiters)) {
        struct kernel_waiter *waiter =
            container_of(entry->waiters.next, struct kernel_waiter, link);

        list_remove(&waiter->link);
        waiter->done(waiter, answer->error.status ? NULL : entry, answer);
    }
    if (answer->error.status) {
        entry->users--;
        destroy(entry);
    } else {
        kernel_cache_release(entry);
    }
}

static void fail(struct cached_kernel *entry, const struct error *error)
{
    tell_waiters(entry, &(struct compiled){.error = *error});
}

/* The compiler has read what a user wrote, so its answer is not taken on trust. */
static enum status read_answer(struct cached_kernel *entry, struct error *error)
{
    struct stat file;
    void *mapped = NULL;

    if (fstat(entry->answer_fd, &file) < 0)
        return failure_errno(error, "cannot read the compiler's answer");
    if ((uint64_t)file.st_size < sizeof(struct compiled))
        return failure(error, STATUS_SYSTEM, "the compiler gave no answer");
    if (shm_map(entry->answer_fd, (uint64_t)file.st_size, &mapped, error))
        return error_status(error);

    struct compiled *answer = entry->answer = mapped;
    struct signature *signature = &answer->signature;
    bool sound = signature->count <= KERNEL_ARGUMENTS_MAX &&
                 signature->bytes <= PARAMETER_BYTES_MAX &&
                 (answer->error.status ||
                  (uint64_t)file.st_size == ANSWER_IMAGE_OFFSET + answer->image_size);

    entry->answer_size = (uint64_t)file.st_size;
    answer->error.message[MESSAGE_BYTES - 1] = signature->name[KERNEL_NAME_MAX] = '\0';
    answer->symbol[SYMBOL_BYTES - 1] = answer->log[COMPILE_LOG_BYTES - 1] = '\0';
    for (unsigned i = 0; sound && i < signature->count; i++)
        sound = (uint32_t)signature->offsets[i] + signature->sizes[i] <= signature->bytes;
    return sound ? STATUS_OK : failure(error, STATUS_SYSTEM, "the compiler's answer is damaged");
}

static void start_compilers(struct kernel_cache *kernel_cache);

static void on_compiler_ended(struct child *child, int code, int signal_number)
{
    struct cached_kernel *entry = child->owner;
    struct kernel_cache *kernel_cache = entry->kernel_cache;
    char ending[MESSAGE_BYTES];
    struct error error;

    entry->compiler = NULL;
    kernel_cache->compiling--;
    fd_close(&entry->request_fd);
    child_describe_end(ending, code, signal_number);
    if (code || signal_number) {
        (void)failure(&error, STATUS_BAD_KERNEL, "the compiler %s; it may use %u s and %u GiB",
                      ending, COMPILER_SECONDS_MAX, (unsigned)(COMPILER_BYTES_MAX / GIB));
        fail(entry, &error);
    } else if (read_answer(entry, &error)) {
        fail(entry, &error);
    } else {
        tell_waiters(entry, entry->answer);
    }
    start_compilers(kernel_cache);
}

static enum status start_compiler(struct cached_kernel *entry, struct error *error)
{
    struct supervisor *supervisor = entry->kernel_cache->supervisor;
    char architecture[16];

    (void)snprintf(architecture, sizeof architecture, "%u",
                   supervisor->manager.device.architecture);
    entry->answer_fd = memfd_create("cubatch-kernel", MFD_CLOEXEC);
    if (entry->answer_fd < 0)
        return failure_errno(error, "cannot make room for the compiled kernel");
    return child_start(&supervisor->loop, COMPILER_ARGUMENT, architecture,
                       (int[]){entry->request_fd, entry->answer_fd}, on_compiler_ended, entry,
                       &entry->compiler, error);
}

static struct cached_kernel *find_unstarted(const struct kernel_cache *kernel_cache)
{
    list_for_each (node, &kernel_cache->entries) {
        struct cached_kernel *entry = container_of(node, struct cached_kernel, link);

        if (entry->answer_fd < 0)
            return entry;
    }
    return NULL;
}

static void start_compilers(struct kernel_cache *kernel_cache)
{
    struct cached_kernel *entry = NULL;
    struct error error;

    while (kernel_cache->compiling < COMPILERS_MAX && (entry = find_unstarted(kernel_cache))) {
        if (start_compiler(entry, &error)) {
            fail(entry, &error);
        } else {
            kernel_cache->compiling++;
            kernel_cache->compilations++;
        }
    }
}

static struct cached_kernel *find_request(const struct kernel_cache *kernel_cache,
                                          const void *request_bytes, uint64_t size)
{
    list_for_each (node, &kernel_cache->entries) {
        struct cached_kernel *entry = container_of(node, struct cached_kernel, link);

        if (entry->request_size == size && memcmp(entry->request_bytes, request_bytes, size) == 0)
            return entry;
    }
    return NULL;
}

enum status kernel_cache_request(struct kernel_cache *kernel_cache, int request_fd, uint64_t size,
                                 struct kernel_waiter *waiter, struct error *error)
{
    void *request_bytes = NULL;
    enum status status = shm_map(request_fd, size, &request_bytes, error);
    struct cached_kernel *entry =
        request_bytes ? find_request(kernel_cache, request_bytes, size) : NULL;

    if (!status && !entry && (entry = calloc(1, sizeof *entry))) {
        *entry = (struct cached_kernel){.kernel_cache = kernel_cache,
                                        .id = ++kernel_cache->serial,
                                        .request_fd = request_fd,
                                        .request_bytes = request_bytes,
                                        .request_size = size,
                                        .answer_fd = -1};
        list_init(&entry->link);
        list_init(&entry->waiters);
        list_append(&kernel_cache->entries, &entry->link);
    } else {
        shm_unmap(request_bytes, size);
        fd_close(&request_fd);
    }
    if (!entry)
        return status ? status : failure_memory(error);
    waiter->entry = entry;
    list_append(&entry->waiters, &waiter->link);
    if (entry->answer)
        tell_waiters(entry, entry->answer);
    else
        start_compilers(kernel_cache);
    return STATUS_OK;
}

void kernel_cache_cancel(struct kernel_waiter *waiter)
{
    struct cached_kernel *entry = waiter->entry;

    if (list_is_empty(&waiter->link))
        return;
    list_remove(&waiter->link);
    if (!list_is_empty(&entry->waiters) || entry->users)
        return;
    /* So that nobody joins a compilation that is being killed. */
    list_remove(&entry->link);
    if (entry->compiler)
        child_kill(entry->compiler);
    else
        destroy(entry);
}

struct cached_kernel *kernel_cache_find(const struct kernel_cache *kernel_cache, uint64_t id)
{
    list_for_each (node, &kernel_cache->entries)
        if (container_of(node, struct cached_kernel, link)->id == id)
            return container_of(node, struct cached_kernel, link);
    return NULL;
}

void kernel_cache_count_fault(struct kernel_cache *kernel_cache,
                              const uint64_t ids[PIPELINE_KERNELS_MAX], uint64_t now_ns)
{
    const struct settings *settings = &kernel_cache->supervisor->settings;
    const uint64_t period_ns = settings->quarantine_ms * NS_PER_MS;

    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX; i++) {
        struct cached_kernel *entry = kernel_cache_find(kernel_cache, ids[i]);

        /* A pipeline may have one kernel twice. */
        if (!entry || entry->last_fault_ns == now_ns)
            continue;
        entry->faults = now_ns - entry->last_fault_ns < period_ns ? entry->faults + 1 : 1;
        entry->last_fault_ns = now_ns;
        if (entry->faults >= settings->quarantine_faults) {
            entry->quarantined_until_ns = now_ns + period_ns;
            log_line("kernel %.64s has cost %u workers, and is quarantined for %" PRIu64 " s",
                     entry->answer->signature.name, entry->faults, period_ns / NS_PER_S);
        }
    }
}

void kernel_cache_destroy(struct kernel_cache *kernel_cache)
{
    list_for_each (node, &kernel_cache->entries)
        destroy(container_of(node, struct cached_kernel, link));
}
