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

static void destroy(struct catalog_entry *entry)
{
    assert(entry->users == 0 && list_is_empty(&entry->waiters) && !entry->compiler);
    list_remove(&entry->link);
    shm_unmap(entry->answer, entry->answer_size);
    shm_unmap(entry->recipe, entry->recipe_size);
    fd_close(&entry->answer_fd);
    fd_close(&entry->recipe_fd);
    free(entry);
}

static bool is_idle(const struct catalog_entry *entry)
{
    return entry->answer && entry->users == 0;
}

/* Those with faults go last, so that loading others does not lift a quarantine. */
static struct catalog_entry *choose_victim(const struct catalog *catalog)
{
    struct catalog_entry *victim = NULL;

    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a destroyed entry has left the list
    list_for_each (node, &catalog->entries) {
        struct catalog_entry *entry = container_of(node, struct catalog_entry, link);

        if (is_idle(entry) && (!victim || entry->last_fault_ns < victim->last_fault_ns))
            victim = entry;
    }
    return victim;
}

static void trim(struct catalog *catalog)
{
    uint64_t bytes = 0;
    unsigned count = 0;

    list_for_each (node, &catalog->entries) {
        const struct catalog_entry *entry = container_of(node, struct catalog_entry, link);

        count += is_idle(entry);
        bytes += is_idle(entry) ? entry->recipe_size + entry->answer_size : 0;
    }
    while (count > IDLE_ENTRIES_MAX || bytes > IDLE_BYTES_MAX) {
        struct catalog_entry *victim = choose_victim(catalog);

        assert(victim);
        count--;
        bytes -= victim->recipe_size + victim->answer_size;
        destroy(victim);
    }
}

void catalog_release(struct catalog_entry *entry)
{
    struct catalog *catalog = entry->catalog;

    list_remove(&entry->link);
    list_append(&catalog->entries, &entry->link);
    if (--entry->users == 0)
        trim(catalog);
}

static void tell_waiters(struct catalog_entry *entry, const struct compiled *answer)
{
    entry->users++;
    while (!list_is_empty(&entry->waiters)) {
        struct catalog_waiter *waiter =
            container_of(entry->waiters.next, struct catalog_waiter, link);

        list_remove(&waiter->link);
        waiter->done(waiter, answer->error.status ? NULL : entry, answer);
    }
    if (answer->error.status) {
        entry->users--;
        destroy(entry);
    } else {
        catalog_release(entry);
    }
}

static void fail(struct catalog_entry *entry, const struct error *error)
{
    tell_waiters(entry, &(struct compiled){.error = *error});
}

/* The compiler has read what a user wrote, so its answer is not taken on trust. */
static enum status read_answer(struct catalog_entry *entry, struct error *error)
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
                  (uint64_t)file.st_size == RECIPE_IMAGE_OFFSET + answer->image_size);

    entry->answer_size = (uint64_t)file.st_size;
    answer->error.message[MESSAGE_BYTES - 1] = signature->name[KERNEL_NAME_MAX] = '\0';
    answer->symbol[SYMBOL_BYTES - 1] = answer->log[COMPILE_LOG_BYTES - 1] = '\0';
    for (unsigned i = 0; sound && i < signature->count; i++)
        sound = (uint32_t)signature->offsets[i] + signature->sizes[i] <= signature->bytes;
    return sound ? STATUS_OK : failure(error, STATUS_SYSTEM, "the compiler's answer is damaged");
}

static void start_compilers(struct catalog *catalog);

static void on_compiler_ended(struct child *child, int code, int signal_number)
{
    struct catalog_entry *entry = child->owner;
    struct catalog *catalog = entry->catalog;
    char ending[MESSAGE_BYTES];
    struct error error;

    entry->compiler = NULL;
    catalog->compiling--;
    fd_close(&entry->recipe_fd);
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
    start_compilers(catalog);
}

static enum status start_compiler(struct catalog_entry *entry, struct error *error)
{
    struct supervisor *supervisor = entry->catalog->supervisor;
    char architecture[16];

    (void)snprintf(architecture, sizeof architecture, "%u", supervisor->keeper.device.architecture);
    entry->answer_fd = memfd_create("cubatch-kernel", MFD_CLOEXEC);
    if (entry->answer_fd < 0)
        return failure_errno(error, "cannot make room for the compiled kernel");
    return child_start(&supervisor->loop, COMPILER_ARGUMENT, architecture,
                       (int[]){entry->recipe_fd, entry->answer_fd}, on_compiler_ended, entry,
                       &entry->compiler, error);
}

static struct catalog_entry *find_unstarted(const struct catalog *catalog)
{
    list_for_each (node, &catalog->entries) {
        struct catalog_entry *entry = container_of(node, struct catalog_entry, link);

        if (entry->answer_fd < 0)
            return entry;
    }
    return NULL;
}

static void start_compilers(struct catalog *catalog)
{
    struct catalog_entry *entry = NULL;
    struct error error;

    while (catalog->compiling < COMPILERS_MAX && (entry = find_unstarted(catalog))) {
        if (start_compiler(entry, &error)) {
            fail(entry, &error);
        } else {
            catalog->compiling++;
            catalog->compilations++;
        }
    }
}

static struct catalog_entry *find_recipe(const struct catalog *catalog, const void *recipe,
                                         uint64_t size)
{
    list_for_each (node, &catalog->entries) {
        struct catalog_entry *entry = container_of(node, struct catalog_entry, link);

        if (entry->recipe_size == size && memcmp(entry->recipe, recipe, size) == 0)
            return entry;
    }
    return NULL;
}

enum status catalog_request(struct catalog *catalog, int recipe_fd, uint64_t size,
                            struct catalog_waiter *waiter, struct error *error)
{
    void *recipe = NULL;
    enum status status = shm_map(recipe_fd, size, &recipe, error);
    struct catalog_entry *entry = recipe ? find_recipe(catalog, recipe, size) : NULL;

    if (!status && !entry && (entry = calloc(1, sizeof *entry))) {
        *entry = (struct catalog_entry){.catalog = catalog,
                                        .id = ++catalog->serial,
                                        .recipe_fd = recipe_fd,
                                        .recipe = recipe,
                                        .recipe_size = size,
                                        .answer_fd = -1};
        list_init(&entry->link);
        list_init(&entry->waiters);
        list_append(&catalog->entries, &entry->link);
    } else {
        shm_unmap(recipe, size);
        fd_close(&recipe_fd);
    }
    if (!entry)
        return status ? status : failure_memory(error);
    waiter->entry = entry;
    list_append(&entry->waiters, &waiter->link);
    if (entry->answer)
        tell_waiters(entry, entry->answer);
    else
        start_compilers(catalog);
    return STATUS_OK;
}

void catalog_cancel(struct catalog_waiter *waiter)
{
    struct catalog_entry *entry = waiter->entry;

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

struct catalog_entry *catalog_find(const struct catalog *catalog, uint64_t id)
{
    list_for_each (node, &catalog->entries)
        if (container_of(node, struct catalog_entry, link)->id == id)
            return container_of(node, struct catalog_entry, link);
    return NULL;
}

void catalog_count_fault(struct catalog *catalog, const uint64_t ids[PIPELINE_KERNELS_MAX],
                         uint64_t now_ns)
{
    const struct settings *settings = &catalog->supervisor->settings;
    const uint64_t period_ns = settings->quarantine_ms * NS_PER_MS;

    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX; i++) {
        struct catalog_entry *entry = catalog_find(catalog, ids[i]);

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

void catalog_destroy(struct catalog *catalog)
{
    list_for_each (node, &catalog->entries)
        destroy(container_of(node, struct catalog_entry, link));
}
