/* The CPU backend: device memory is the heap, and a lane is a list of commands. A lane has
 * two threads, of which one has a low priority, because a thread cannot raise its own again. */
#include "kernels/backend/backend.h"

#include "proto/bounds.h"
#include "proto/util/clock.h"
#include "proto/util/list.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define LIGHT_LANES 2U
#define HEAVY_LANES_MAX 18U
/* Linux gives such a thread about a quarter of the time that it gives the others. */
#define LOW_PRIORITY_NICENESS 6

enum command_kind {
    COMMAND_COPY,
    COMMAND_LAUNCH,
    COMMAND_CALL,
};

struct command {
    enum command_kind kind;
    union {
        struct {
            struct copy copy;
            struct row_choice choice; /* of the copy's rows, if it has a count */
        };
        struct launch launch;
        struct {
            void (*function)(void *);
            void *argument;
        };
    };
};

struct runner {
    pthread_t thread;
    pthread_cond_t changed;
    struct lane *lane; /* NULL if the thread has not started */
};

struct lane {
    struct runner runners[2]; /* The second has the low priority. */
    pthread_mutex_t lock;
    bool stopping;
    _Atomic(struct runner *) running; /* While this is set, only it may use the commands. */
    int done_fd;
    struct command *commands;
    size_t count;
    size_t capacity;
    uint64_t times_ns[TIMERS][2]; /* when each timer stopped, and when it started */
};

struct cpu {
    struct backend backend;
    unsigned lane_count;
    struct lane lanes[LANES_MAX];
};

static struct lane *lane_of(struct backend *backend, unsigned index)
{
    return &container_of(backend, struct cpu, backend)->lanes[index];
}

static void run_copy(const struct copy *copy, const struct row_choice *choice)
{
    for (uint64_t i = 0; i < (choice->count ? 2 * (uint64_t)choice->count : copy->rows); i++) {
        const uint64_t row = choice->count ? row_choice_pick(choice, (uint32_t)i) : i;

        if (row != NO_ROW)
            memcpy(copy->to + row * copy->to_pitch, copy->from + row * copy->from_pitch,
                   copy->row_bytes);
    }
}

static void run_launch(const struct launch *launch)
{
    for (uint64_t i = 0; i < launch->op_count; i++)
        launch->code->run_on_cpu((const uint8_t *)launch->ops + i * launch->code->op_size);
}

static void run_command(const struct command *command)
{
    if (command->kind == COMMAND_COPY)
        run_copy(&command->copy, &command->choice);
    else if (command->kind == COMMAND_LAUNCH)
        run_launch(&command->launch);
    else
        command->function(command->argument);
}

static void *run_lane(void *argument)
{
    struct runner *runner = argument;
    struct lane *lane = runner->lane;

    /* On Linux this changes only the calling thread. If it fails, the batches still run. */
    if (runner != lane->runners)
        (void)!nice(LOW_PRIORITY_NICENESS);
    for (;;) {
        pthread_mutex_lock(&lane->lock);
        while (atomic_load(&lane->running) != runner && !lane->stopping)
            pthread_cond_wait(&runner->changed, &lane->lock);
        pthread_mutex_unlock(&lane->lock);
        if (atomic_load(&lane->running) != runner)
            return NULL;
        for (size_t i = 0; i < lane->count; i++)
            run_command(&lane->commands[i]);
        lane->count = 0;
        atomic_store(&lane->running, NULL);
        event_raise(lane->done_fd);
    }
}

static enum status append(struct lane *lane, struct command command, struct error *error)
{
    if (lane->count == lane->capacity) {
        size_t capacity = max_u64(2 * lane->capacity, 16);
        struct command *commands = reallocarray(lane->commands, capacity, sizeof *commands);

        if (!commands)
            return failure_memory(error);
        lane->commands = commands;
        lane->capacity = capacity;
    }
    lane->commands[lane->count++] = command;
    return STATUS_OK;
}

static enum status cpu_copy(struct backend *backend, unsigned lane, const struct copy *copy,
                            struct error *error)
{
    return append(lane_of(backend, lane), (struct command){COMMAND_COPY, .copy = *copy}, error);
}

static enum status cpu_copy_rows(struct backend *backend, unsigned lane, const struct copy *copy,
                                 const struct row_choice *choice, struct error *error)
{
    return append(lane_of(backend, lane),
                  (struct command){COMMAND_COPY, .copy = *copy, .choice = *choice}, error);
}

static enum status cpu_launch(struct backend *backend, unsigned lane, const struct launch *launch,
                              struct error *error)
{
    return append(lane_of(backend, lane), (struct command){COMMAND_LAUNCH, .launch = *launch},
                  error);
}

static enum status cpu_call_host(struct backend *backend, unsigned lane, void (*function)(void *),
                                 void *argument, struct error *error)
{
    return append(lane_of(backend, lane),
                  (struct command){COMMAND_CALL, .function = function, .argument = argument},
                  error);
}

static void note_time(void *ns)
{
    *(uint64_t *)ns = clock_now_ns();
}

static enum status cpu_set_timer(struct backend *backend, unsigned lane, enum timer timer,
                                 bool runs, struct error *error)
{
    return cpu_call_host(backend, lane, note_time, &lane_of(backend, lane)->times_ns[timer][runs],
                         error);
}

static enum status cpu_read_timer(struct backend *backend, unsigned lane, enum timer timer,
                                  uint64_t *ns, struct error *error)
{
    const uint64_t *times_ns = lane_of(backend, lane)->times_ns[timer];

    (void)error;
    *ns = times_ns[false] - times_ns[true];
    return STATUS_OK;
}

static void cpu_flush(struct backend *backend, unsigned index, bool has_low_priority)
{
    struct lane *lane = lane_of(backend, index);
    struct runner *runner = &lane->runners[has_low_priority];

    pthread_mutex_lock(&lane->lock);
    atomic_store(&lane->running, runner);
    pthread_mutex_unlock(&lane->lock);
    pthread_cond_signal(&runner->changed);
}

static enum status cpu_poll(struct backend *backend, unsigned lane, bool *done, struct error *error)
{
    (void)error;
    *done = !atomic_load(&lane_of(backend, lane)->running);
    return STATUS_OK;
}

/* Linux does not count its caches as free memory, so its own figure is of little use. */
static enum status cpu_free_memory(struct backend *backend, uint64_t *bytes, struct error *error)
{
    (void)error;
    *bytes = backend->total_bytes;
    return STATUS_OK;
}

static enum status cpu_allocate(struct backend *backend, uint64_t size, uint8_t **device,
                                struct error *error)
{
    (void)backend;
    *device = malloc(size);
    if (!*device)
        return failure(error, STATUS_NO_MEMORY, "cannot allocate %" PRIu64 " bytes", size);
    return STATUS_OK;
}

static enum status cpu_release(struct backend *backend, uint8_t *device, struct error *error)
{
    (void)backend, (void)error;
    free(device);
    return STATUS_OK;
}

static enum status cpu_map_slab(struct backend *backend, uint64_t size, int *fd, uint8_t **device,
                                struct error *error)
{
    void *memory = NULL;

    (void)backend;
    if ((*fd < 0 && shm_create("cubatch-slab", size, fd, error)) ||
        shm_map(*fd, size, &memory, error))
        return error_status(error);
    *device = memory;
    return STATUS_OK;
}

static enum status cpu_unmap_slab(struct backend *backend, uint64_t size, uint8_t *device,
                                  struct error *error)
{
    (void)backend, (void)error;
    shm_unmap(device, size);
    return STATUS_OK;
}

static enum status cpu_copy_now(struct backend *backend, uint8_t *to, const uint8_t *from,
                                uint64_t size, struct error *error)
{
    (void)backend, (void)error;
    /* A new memfd is zeros already. */
    if (from)
        memcpy(to, from, size);
    return STATUS_OK;
}

static enum status cpu_pin(struct backend *backend, uint8_t *host, uint64_t size, uint8_t **device,
                           struct error *error)
{
    (void)backend, (void)size, (void)error;
    *device = host;
    return STATUS_OK;
}

static enum status cpu_unpin(struct backend *backend, uint8_t *host, struct error *error)
{
    (void)backend, (void)host, (void)error;
    return STATUS_OK;
}

static void cpu_close(struct backend *backend)
{
    struct cpu *cpu = container_of(backend, struct cpu, backend);

    for (unsigned i = 0; i < cpu->lane_count; i++) {
        struct lane *lane = &cpu->lanes[i];

        pthread_mutex_lock(&lane->lock);
        lane->stopping = true;
        pthread_mutex_unlock(&lane->lock);
        for (size_t n = 0; n < 2 && lane->runners[n].lane; n++) {
            pthread_cond_signal(&lane->runners[n].changed);
            pthread_join(lane->runners[n].thread, NULL);
        }
        free(lane->commands);
    }
    fd_close(&backend->done_fd);
    free(cpu);
}

static const struct backend_calls calls = {
    .close = cpu_close,
    .free_memory = cpu_free_memory,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .map_slab = cpu_map_slab,
    .unmap_slab = cpu_unmap_slab,
    .copy_now = cpu_copy_now,
    .pin = cpu_pin,
    .unpin = cpu_unpin,
    .copy = cpu_copy,
    .copy_rows = cpu_copy_rows,
    .launch = cpu_launch,
    .call_host = cpu_call_host,
    .set_timer = cpu_set_timer,
    .read_timer = cpu_read_timer,
    .flush = cpu_flush,
    .poll = cpu_poll,
};

unsigned backend_count_cores(void)
{
    cpu_set_t allowed;

    /* The call fails on a machine with more cores than the set holds. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return LANES_MAX;
    return (unsigned)CPU_COUNT(&allowed);
}

/* Returns an error number, or 0. */
static int start_lane(struct lane *lane, int done_fd)
{
    int failed = 0;

    *lane = (struct lane){.lock = PTHREAD_MUTEX_INITIALIZER, .done_fd = done_fd};
    for (struct runner *runner = lane->runners; runner < lane->runners + 2 && !failed; runner++) {
        *runner = (struct runner){.changed = PTHREAD_COND_INITIALIZER, .lane = lane};
        failed = pthread_create(&runner->thread, NULL, run_lane, runner);
        if (failed)
            runner->lane = NULL;
    }
    return failed;
}

enum status backend_open_cpu(struct backend **backend, struct error *error)
{
    struct sysinfo machine;

    if (sysinfo(&machine) < 0)
        return failure_errno(error, "cannot read the size of memory");
    struct cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu)
        return failure_memory(error);
    cpu->backend = (struct backend){
        .calls = &calls,
        .info = {.backend = BACKEND_CPU, .name = "CPU"},
        /* The clients' regions and everything else need the other half. */
        .total_bytes = (uint64_t)machine.totalram * machine.mem_unit / 2,
        .tuning =
            {
                .light_lanes = LIGHT_LANES,
                .heavy_lanes = (unsigned)min_u64(backend_count_cores(), HEAVY_LANES_MAX),
                /* Each batch runs on one core, so small batches spread the work better. */
                .batch_bytes = 4 * MIB,
                .pin_bytes = PIN_BYTES,
                /* A spinning scheduler would take a core from the lanes. */
                .spin_ns = 0,
                .slice_ns = 20 * NS_PER_MS,
                .copy_ps = 100,
                .slowness = 1,
            },
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };

    int failed = cpu->backend.done_fd < 0 ? errno : 0;
    while (!failed && cpu->lane_count < LIGHT_LANES + cpu->backend.tuning.heavy_lanes) {
        failed = start_lane(&cpu->lanes[cpu->lane_count++], cpu->backend.done_fd);
    }
    if (failed) {
        cpu_close(&cpu->backend);
        errno = failed;
        return failure_errno(error, "cannot start the CPU backend's threads");
    }
    *backend = &cpu->backend;
    return STATUS_OK;
}
