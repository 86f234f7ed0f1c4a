#include "tests/support/world.h"

#include "daemon/worker/intake/resources.h"
#include "daemon/worker/schedule/engines.h"
#include "proto/extension.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"
#include "tests/support/bmp.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#define HANDLE (1U << HANDLE_INDEX_BITS)
#define REGION_HANDLE (HANDLE + 9)
#define BLOCKS_HANDLE (HANDLE + 10)
#define RECORDS_HANDLE (HANDLE + 11)
#define WHOLE_WIDTH 1024U

struct world world;
static struct inflight_table inflight;
static struct error error;
static uint8_t records[MIB];
static struct memory *const memory = &world.scheduler.memory;

static uint64_t reported_free(void)
{
    return WORLD_TOTAL_BYTES - min_u64(WORLD_TOTAL_BYTES, world.taken + world.allocated);
}

static enum status take(uint64_t size, struct error *cause)
{
    if (size + world.unreported > reported_free())
        return failure(cause, STATUS_NO_MEMORY, "the card is full");
    world.allocated += size;
    world.allocations++;
    return STATUS_OK;
}

static enum status fake_free_memory(struct backend *backend, uint64_t *bytes, struct error *unused)
{
    (void)backend, (void)unused;
    *bytes = reported_free();
    return STATUS_OK;
}

/* The block holds only its size. */
static enum status fake_allocate(struct backend *backend, uint64_t size, uint8_t **device,
                                 struct error *cause)
{
    (void)backend;
    size = memory->backend ? size : 0;
    assert_true(!size || world.allocated + size <= memory_budget(memory));
    if (take(size, cause))
        return error_status(cause);
    *device = memcpy(required(malloc(sizeof size)), &size, sizeof size);
    return STATUS_OK;
}

static enum status fake_release(struct backend *backend, uint8_t *device, struct error *unused)
{
    (void)backend, (void)unused;
    world.allocated -= memory->arena_bytes ? *(uint64_t *)(void *)device : 0;
    free(device);
    return STATUS_OK;
}

static enum status fake_pin(struct backend *backend, uint8_t *host, uint64_t size, uint8_t **device,
                            struct error *unused)
{
    (void)backend, (void)size, (void)unused;
    *device = memset(host, 0, size);
    return STATUS_OK;
}

static enum status fake_unpin(struct backend *backend, uint8_t *host, struct error *unused)
{
    (void)backend, (void)host, (void)unused;
    return STATUS_OK;
}

static enum status fake_copy(struct backend *backend, unsigned lane, const struct copy *copy,
                             struct error *unused)
{
    const uintptr_t host = (uintptr_t)world.region.host;

    (void)backend, (void)lane, (void)unused;
    /* The driver would do such a copy on the calling thread. */
    assert_true(world.region.device || (uintptr_t)copy->from - host >= sizeof world);
    return STATUS_OK;
}

static enum status fake_call_host(struct backend *backend, unsigned lane, void (*function)(void *),
                                  void *argument, struct error *unused)
{
    (void)backend, (void)lane, (void)function, (void)argument, (void)unused;
    world.host_calls++;
    return STATUS_OK;
}

static enum status fake_launch(struct backend *backend, unsigned lane, const struct launch *launch,
                               struct error *cause)
{
    (void)backend, (void)lane, (void)launch;
    return world.launch_fails ? failure(cause, STATUS_DEVICE, "the launch failed") : STATUS_OK;
}

static enum status fake_set_timer(struct backend *backend, unsigned lane, enum timer timer,
                                  bool runs, struct error *unused)
{
    (void)backend, (void)lane, (void)timer, (void)runs, (void)unused;
    return STATUS_OK;
}

static enum status fake_read_timer(struct backend *backend, unsigned lane, enum timer timer,
                                   uint64_t *ns, struct error *unused)
{
    (void)backend, (void)unused;
    *ns = timer == TIMER_STEPS     ? world.true_times[lane].steps_ns
          : timer == TIMER_UPLOADS ? world.true_times[lane].copies_ns
                                   : 0;
    return STATUS_OK;
}

/* What the slice really takes, which no correction changes. */
static struct true_time true_time_of(const struct batch *batch, const struct slice *slice)
{
    const struct estimator *estimator = &world.scheduler.estimator;
    const struct portion *portion = &batch->cut.portion;
    const double slowness = world.slowness[slice->job->ring->owner.session - HANDLE];
    const double items = portion->total ? (double)(portion->end - portion->first) / portion->total
                                        : slice->item_count;
    double steps_ps = 0;

    for (unsigned i = 0; i < slice->plan->node_count; i++) {
        const struct plan_node *node = &slice->plan->nodes[i];

        if (batch_nodes_of(batch, slice) >> i & 1)
            steps_ps += items * node->kind->speed.gpu_ps *
                        (double)(node->follows_length ? slice->length : node->work);
    }
    return (struct true_time){
        .steps_ns = (uint64_t)(slowness * steps_ps * estimator->step_scale),
        .copies_ns = (uint64_t)(slowness * (double)slice->moved_bytes * estimator->copy_ns)};
}

static void fake_flush(struct backend *backend, unsigned lane, bool has_low_priority)
{
    const struct batch *batch = &world.scheduler.lanes[lane].batch;

    (void)has_low_priority;
    world.done[lane] = false;
    world.true_times[lane] = (struct true_time){0};
    for (uint32_t i = 0; i < batch->totals.slices; i++) {
        const struct slice *slice = &batch->slices[i];
        const uint64_t client = slice->job->ring->owner.session - HANDLE;
        const struct true_time time = true_time_of(batch, slice);

        if (!slice->is_partial || slice->ends_item)
            world.items_launched[client] += slice->item_count;
        world.true_times[lane].steps_ns += time.steps_ns;
        world.true_times[lane].copies_ns += time.copies_ns;
        world.device_ns[client] += time.steps_ns + time.copies_ns;
    }

    struct true_time *own = &world.true_times[lane];
    own->end_ns = world.intake.now_ns;
    for (unsigned i = 0; i < LANES_MAX && backend->tuning.lanes_compete; i++)
        own->end_ns = max_u64(own->end_ns, world.true_times[i].end_ns);
    own->end_ns += own->steps_ns + own->copies_ns;
}

static enum status fake_poll(struct backend *backend, unsigned lane, bool *done,
                             struct error *unused)
{
    (void)backend, (void)unused;
    *done = world.done[lane];
    return STATUS_OK;
}

static uint32_t fake_best_op_count(const struct backend *backend, const struct op_code *code)
{
    (void)backend;
    return world.best_op_count && code == &step_stats.code ? world.best_op_count : UINT32_MAX;
}

static void add_client(unsigned index, uint32_t uid)
{
    static const char *const texts[] = {
        [WORK_STATS] = "stats",         [WORK_WHOLE] = "convert=gray,stats",
        [WORK_BLUR] = "blur=255,stats", [WORK_FLIP] = "flip={s},stats",
        [WORK_SUMMARY] = "summary",     [WORK_DECODE] = "decode,flip=h,stats"};
    struct wire_fds fds = {.count = 3};
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    world.doorbells[index] = ends[0];
    fds.fds[2] = ends[1];
    assert_false(ring_create(RING_SLOTS, &fds.fds[0], &error) ||
                 shm_create("journal", sizeof(struct journal), &fds.fds[1], &error) ||
                 client_create(&world.intake, HANDLE + index,
                               &(struct attach_info){RING_SLOTS, uid, uid, false}, &fds, &error));
    wire_fds_close(&fds);

    struct client *client = required(handle_find(&world.intake.clients, HANDLE + index));
    world.clients[index] = client;
    world.slowness[index] = 1;
    assert_false(
        client_resume(client, &error) ||
        handle_put(&client->resources.regions, REGION_HANDLE, &world.region, &error) ||
        handle_put(&client->resources.regions, BLOCKS_HANDLE, &world.block_region, &error) ||
        handle_put(&client->resources.regions, RECORDS_HANDLE, &world.record_region, &error));
    world.region.users++;
    world.block_region.users++;
    world.record_region.users++;
    for (unsigned work = 0; work < COUNT(texts); work++) {
        struct message message = {.handle = HANDLE + work};

        message_set_text(&message, texts[work]);
        assert_int_equal(resources_open(client, &message, &fds, &error), STATUS_OK);
    }
}

static struct region pinned_region(void *bytes, uint64_t size)
{
    return (struct region){.host = bytes,
                           .device = bytes,
                           .size = size,
                           .identity = (uintptr_t)bytes,
                           .usable = true,
                           .users = 1};
}

void world_start(struct memory_limits limits)
{
    world_start_with((struct world_options){.limits = limits, .uids = {0, 0, 1, 1}});
}

void world_start_with(struct world_options options)
{
    static const struct backend_calls calls = {.free_memory = fake_free_memory,
                                               .allocate = fake_allocate,
                                               .release = fake_release,
                                               .pin = fake_pin,
                                               .unpin = fake_unpin,
                                               .copy = fake_copy,
                                               .call_host = fake_call_host,
                                               .launch = fake_launch,
                                               .set_timer = fake_set_timer,
                                               .read_timer = fake_read_timer,
                                               .flush = fake_flush,
                                               .poll = fake_poll,
                                               .best_op_count = fake_best_op_count};

    memset(&world, 0, sizeof world);
    world.backend =
        (struct backend){.calls = &calls,
                         .total_bytes = WORLD_TOTAL_BYTES,
                         .info.backend = BACKEND_CUDA,
                         .tuning = {.light_lanes = 2,
                                    .heavy_lanes = 3,
                                    .batch_bytes = 4 * MIB,
                                    .slice_ns = options.slice_ns ? options.slice_ns : NS_PER_S,
                                    .copy_ps = 25,
                                    .slowness = 1,
                                    .lanes_compete = options.lanes_compete}};
    world.region = pinned_region(&world, 4 * GIB);
    world.block_region = pinned_region(world.blocks, sizeof world.blocks);
    world.record_region = pinned_region(records, sizeof records);
    world.turn_ns = NS_PER_MS;
    options.limits.wait_ns = options.limits.wait_ns ? options.limits.wait_ns : NEVER_NS;
    world.scheduler.setup =
        (struct scheduler_setup){.backend = &world.backend,
                                 .counters = &world.counters,
                                 .blocking = &world.blocking,
                                 .inflight = &inflight,
                                 .engine_fd = -1,
                                 .engines = options.engines ? options.engines : engine_kinds,
                                 .settings.images = {UINT32_MAX, UINT64_MAX},
                                 .settings.limits = options.limits};
    intake_init(&world.intake, &world.scheduler, epoll_create1(0));
    world.intake.now_ns = NS_PER_S;
    list_init(&world.blocking.waiting[false]);
    list_init(&world.blocking.waiting[true]);
    list_init(&world.blocking.held);
    assert_int_equal(scheduler_start(&world.scheduler, &error), STATUS_OK);
    world.allocations = 0;
    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        add_client(i, options.uids[i]);
}

struct open_pipeline *world_open(unsigned client, unsigned work, const char *text)
{
    struct open_pipeline *open = NULL;

    assert_false(
        open_pipeline_create(text, HANDLE + work, &open, &error) ||
        handle_put(&world.clients[client]->resources.pipelines, HANDLE + work, open, &error));
    return open;
}

void world_close(unsigned client, unsigned work)
{
    open_pipeline_release(
        required(handle_remove(&world.clients[client]->resources.pipelines, HANDLE + work)));
}

uint64_t world_add_buffer(unsigned client, uint64_t size)
{
    const uint64_t handle = 2 * (uint64_t)HANDLE + ++world.serial;
    const struct message message = {
        .handle = handle,
        .buffer = {.size = size, .slab = {.handle = handle + HANDLE, .size = size}}};

    assert_int_equal(
        resources_allocate(world.clients[client], &message, &(struct wire_fds){0}, &error),
        STATUS_OK);
    return handle;
}

static void add_block(struct ring_job *job, unsigned client, uint32_t slot, enum work work)
{
    const uint32_t items = (uint32_t)max_u64(world.stack[client], 1);
    uint8_t *block = (uint8_t *)world.blocks[client][slot];
    char sets[sizeof world.blocks[0][0]];
    struct extension extension = {.stack = world.stack[client],
                                  .parameters.text = sets,
                                  .output_count = 1,
                                  .outputs = {{RECORDS_HANDLE, 0, sizeof records, 0}}};

    for (uint32_t item = 0; work == WORK_FLIP && item < items; item++) {
        assert_true(extension.parameters.size + sizeof "s=h" <= sizeof sets);
        memcpy(sets + extension.parameters.size, item / 2 % 2 ? "s=h" : "s=v", sizeof "s=h");
        extension.parameters.size += sizeof "s=h";
        extension.parameters.count++;
    }
    assert_true(extension_write(&extension, NULL) <= sizeof world.blocks[0][0]);
    job->flags = RING_EXTENDED;
    job->spans[1] = (struct ring_span){BLOCKS_HANDLE, (uint64_t)(block - world.block_region.host),
                                       extension_write(&extension, block), 0};
}

/* The file is only a header. */
static void add_file(struct ring_job *job, unsigned client, uint32_t slot, uint64_t pixels)
{
    uint8_t *file = (uint8_t *)world.blocks[client][slot];

    bmp_write_header(file, WHOLE_WIDTH, (uint32_t)(pixels / WHOLE_WIDTH));
    job->spans[0] = (struct ring_span){BLOCKS_HANDLE, (uint64_t)(file - world.block_region.host),
                                       BMP_HEADER_BYTES, 0};
}

void world_submit(unsigned client, unsigned count, enum work work, uint64_t size, uint64_t buffer)
{
    struct ring *ring = &client_ring(world.clients[client])->shared;
    struct ring_job job = {.pipeline = HANDLE + work,
                           .input_spans = 1,
                           .deadline_ms = world.deadline_ms,
                           .time_limit_ms = world.time_limit_ms,
                           .spans = {{buffer ? buffer : REGION_HANDLE, 0, size, 0}}};

    /* From a region, half of the scratch is the input's copy. */
    if (work == WORK_WHOLE || work == WORK_BLUR || work == WORK_FLIP) {
        job.format = FORMAT_GRAY;
        job.width = buffer ? WHOLE_WIDTH : WHOLE_WIDTH / 2;
        job.height = (uint32_t)(size / WHOLE_WIDTH);
    }
    if (world.stack[client])
        job.spans[0].size =
            world.stack[client] * (job.width ? (uint64_t)job.width * job.height : size);
    for (uint64_t *tail = &world.submitted[client]; count; count--, (*tail)++) {
        if (world.stack[client] || work == WORK_FLIP)
            add_block(&job, client, *tail % RING_SLOTS, work);
        if (work == WORK_DECODE)
            add_file(&job, client, *tail % RING_SLOTS, size);
        ring->jobs[*tail % RING_SLOTS] = job;
        ring_queue_put(&ring->submitted, *tail, (uint32_t)(*tail % RING_SLOTS));
    }
    ring_queue_publish(&ring->submitted, world.submitted[client]);
    client_catch_up(world.clients[client]);
}

void world_cancel(unsigned client, uint32_t slot)
{
    world_ring(client)->jobs[slot].cancelled = 1;
    atomic_fetch_add(&world_ring(client)->header->cancellations, 1);
    client_answer_doorbell(world.clients[client]);
}

/* The blocking thread's part, and what the worker does on hearing from it. */
static void finish_task(void)
{
    struct region *slab =
        container_of(world.blocking.waiting[true].next, struct region, work.task.link);

    list_remove(&slab->work.task.link);
    assert_int_equal(slab->slab.running, 0);
    slab->work.error.status =
        slab->work.action == REGION_LOAD ? take(slab->size, &slab->work.error) : STATUS_OK;
    world.allocated -= slab->work.action != REGION_LOAD && slab->device ? slab->size : 0;
    slab->device =
        slab->work.action == REGION_LOAD && !slab->work.error.status ? (uint8_t *)&world : NULL;
    if (slab->work.action == REGION_DROP) {
        memory_slab_dropped(memory, slab);
        region_destroy(slab);
    } else {
        memory_slab_moved(memory, slab, world.intake.now_ns);
        region_release(slab);
    }
}

static void open_engine(void)
{
    struct task *task = container_of(world.blocking.waiting[false].next, struct task, link);

    list_remove(&task->link);
    world.blocking.released -= task->needs_quiet;
    assert_true(engines_do_open(task, &world.backend));
    assert_int_equal(engines_opened(&world.scheduler, task, world.intake.now_ns, &error),
                     STATUS_OK);
}

void world_turn(uint32_t finishing)
{
    const uint64_t slab_bytes = memory->slab_bytes;
    struct scheduler *scheduler = &world.scheduler;
    bool progress = false;

    world.intake.now_ns += world.turn_ns;
    for (unsigned lane = 0; lane < LANES_MAX; lane++)
        world.done[lane] = finishing >> lane & 1;
    if (finishing >> 31 && !list_is_empty(&world.blocking.waiting[true]))
        finish_task();
    if (finishing >> 31 && !list_is_empty(&world.blocking.waiting[false]))
        open_engine();
    assert_int_equal(scheduler_collect(scheduler, world.intake.now_ns, &progress, &error),
                     STATUS_OK);
    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        if (client_ring(world.clients[i])->is_behind)
            client_catch_up(world.clients[i]);
    const uint64_t failures = world_count(memory_failed_allocations);
    scheduler_dispatch(scheduler, world.intake.now_ns);

    /* An arena is checked as it is allocated, and a slab here, as its load starts. A later job's
     * failure may have lowered the budget since then. */
    assert_true(memory->slab_bytes <= slab_bytes ||
                world_count(memory_failed_allocations) > failures ||
                memory->slab_bytes + memory->arena_bytes <= memory_budget(memory));
    assert_true(world.allocated <= world_count(memory_used) &&
                world_count(memory_peak) <= memory->ceiling);
    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        assert_true(client_ring(world.clients[i])->owner.account->bytes <=
                    memory->limits.user_device_bytes);
    for (unsigned i = 0; i < scheduler->lane_count; i++) {
        const struct batch *batch = &scheduler->lanes[i].batch;

        if (scheduler->lanes[i].busy)
            assert_true(batch->has_stages ||
                        batch->totals.scratch_bytes <=
                            (batch_is_cut(batch) ? batch->slices[0].job->parts->scratch.arena
                                                 : memory->arenas[i])
                                .bytes);
        for (uint32_t n = 0; scheduler->lanes[i].busy && n < batch->totals.slices; n++)
            assert_true(batch->slices[n].job->memory.refs[0].region->device ||
                        !batch->slices[n].job->memory.refs[0].region->is_slab);
    }
}

void world_advance(void)
{
    const struct scheduler *scheduler = &world.scheduler;
    const uint64_t now_ns = world.intake.now_ns;
    uint64_t end_ns = NEVER_NS;
    uint32_t finishing = 1U << 31;

    for (unsigned i = 0; i < scheduler->lane_count; i++)
        if (scheduler->lanes[i].busy && world.true_times[i].end_ns > now_ns)
            end_ns = min_u64(end_ns, world.true_times[i].end_ns);
    if (end_ns == NEVER_NS)
        end_ns = now_ns + (scheduler_is_busy(scheduler) ? 1 : NS_PER_MS);
    for (unsigned i = 0; i < scheduler->lane_count; i++)
        finishing |= (uint32_t)(world.true_times[i].end_ns <= end_ns) << i;
    world.turn_ns = end_ns - now_ns;
    world_turn(finishing);
}

struct ring *world_ring(unsigned client)
{
    return &client_ring(world.clients[client])->shared;
}

uint64_t world_completed(unsigned client)
{
    return journal_read(&client_ring(world.clients[client])->journal->completed);
}

int world_stop(void **state)
{
    (void)state;
    world.taken = world.unreported = 0;
    for (unsigned i = 0; i < WORLD_CLIENTS; i++) {
        for (int turns = 0; turns < 100000 && world_completed(i) < world.submitted[i]; turns++)
            world_turn(~0U);
        assert_int_equal(world_completed(i), world.submitted[i]);
    }
    for (unsigned i = 0; i < WORLD_CLIENTS; i++) {
        assert_int_equal(client_ring(world.clients[i])->plan_bytes, 0);
        client_stop(world.clients[i]);
        resources_remove_all(world.clients[i]);
        while (!list_is_empty(&world.blocking.waiting[true]))
            finish_task();
        client_destroy(world.clients[i]);
        fd_close(&world.doorbells[i]);
    }
    scheduler_stop(&world.scheduler);
    handle_table_clear(&world.intake.clients);
    fd_close(&world.intake.epoll_fd);
    return world.region.users != 1 || world.record_region.users != 1 || world.allocated != 0;
}
