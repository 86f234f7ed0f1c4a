#include "daemon/worker/schedule/engine_batches.h"

#include "daemon/worker/memory/lending.h"
#include "daemon/worker/run/encoding.h"
#include "daemon/worker/schedule/engines.h"
#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/meter.h"
#include "daemon/worker/schedule/route.h"
#include "daemon/worker/schedule/time_limits.h"
#include "kernels/engines/image/encoder.h"

/* A lane that has had no batch for this long gives back its device memory. Its next batch then
 * takes a third of a second, so the time is long. */
#define IDLE_NS (600 * NS_PER_S)
/* An item is long if it costs more than this. Such items leave one lane to the others. */
#define LONG_ITEM_NS (50 * NS_PER_MS)
/* A library may take 16 bytes of host memory for each pixel. So a long item starts beside others
 * only if they have at most this many pixels together. */
#define LONG_PIXELS_MAX (256 * MIB)

static_assert(ENGINE_COUNT * ENGINE_LANES_MAX <= 32, "each lane has a bit");

/* Lanes are numbered through all of the engines. */
static struct engine_lane *lane_at(struct scheduler *scheduler, unsigned number)
{
    return &scheduler->engines[number / ENGINE_LANES_MAX].lanes[number % ENGINE_LANES_MAX];
}

static struct class_state *class_at(struct scheduler *scheduler, unsigned number)
{
    return &scheduler->classes[LANE_ENGINE + number / ENGINE_LANES_MAX];
}

static void run_batch(struct scheduler *scheduler, unsigned number, uint64_t now_ns)
{
    struct engine_lane *lane = lane_at(scheduler, number);

    lane->busy = true;
    class_at(scheduler, number)->busy_lanes++;
    scheduler->active_engine_lanes |= 1U << number;
    time_limits_begin_engine(scheduler, LANES_MAX + number, lane->jobs, lane->batch.count,
                             &lane->times, now_ns);
    engine_thread_run(&lane->thread);
}

static uint64_t count_pixels(const struct job *job)
{
    const struct shape *picture = encoding_picture(job);

    return picture ? (uint64_t)picture->width * picture->height
                   : (uint64_t)job->pipeline.image.width * job->pipeline.image.height;
}

/* A batch only decodes or only encodes, so that the counters of decoding stay true. */
static bool encodes(const struct engine_batch *batch)
{
    return batch->count && batch->items[0].encoding.picture;
}

static bool may_start_long(const struct scheduled_engine *engine, const struct job *job)
{
    uint64_t pixels = count_pixels(job);
    unsigned lanes = 0;

    for (const struct engine_lane *lane = engine->lanes; lane < engine->lanes + ENGINE_LANES_MAX;
         lane++) {
        if (lane->busy && lane->is_long) {
            pixels += count_pixels(lane->jobs[0]);
            lanes++;
        }
    }
    return lanes == 0 || (lanes + 1 < engine->engine->lane_count && pixels <= LONG_PIXELS_MAX);
}

/* Finds the next job that can go in the lane's batch, and gives it its memory and its cost. */
static struct job *next_job(struct scheduler *scheduler, const struct scheduled_engine *engine,
                            struct class_state *class, const struct engine_lane *lane,
                            struct pass *pass)
{
    const struct engine *open = engine->engine;

    for (struct job *job; !pace_must_wait(&class->pace, &class->queue, pass->now_ns) &&
                          (job = ready_find(scheduler, &class->queue, pass));) {
        const struct shape *picture = encoding_picture(job);
        const uint64_t cost_ns =
            picture ? encoder_estimate_ns(picture)
                    : 1 + engine->kind->estimate_ns(open, &job->pipeline.image, job->length);

        if (lane->times.cost_ns && (lane->times.cost_ns + cost_ns > open->batch_ns ||
                                    encodes(&lane->batch) != (picture != NULL)))
            break;
        if (cost_ns > LONG_ITEM_NS && !may_start_long(engine, job)) {
            queue_park(&class->queue);
        } else if (job_holds_memory(job) || ready_begin_long_item(scheduler, job, pass)) {
            job->cost_ns = cost_ns;
            return job;
        }
    }
    return NULL;
}

/* One turn of the worker's loop may take only the first jobs of a client's burst. If those jobs do
 * not fill a batch, they wait one turn for the rest, because even a short batch needs a lane. */
static bool awaits_rest_of_burst(const struct job *job, uint64_t batch_items, uint64_t now_ns)
{
    uint64_t count = 0;

    if (!job->ring->is_behind || job->timing.queued_ns != now_ns)
        return false;
    for (; job && count < batch_items; job = job->next)
        count++;
    return count < batch_items;
}

static void add_job(struct scheduler *scheduler, struct engine_lane *lane, struct job *job,
                    uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[job->lane_class];
    struct engine_batch *batch = &lane->batch;
    struct engine_item *item = &batch->items[batch->count];

    if (encoding_picture(job)) {
        item->encoding = encoding_begin(job);
    } else {
        item->encoding.picture = NULL;
        item->file = ref_address(job->memory.refs);
        item->file_bytes = job->length;
        item->header = job->pipeline.image;
        item->out = slice_held_value(job, phases_next_engine_node(job)->out, 0);
    }
    atomic_store_explicit(&item->must_stop, false, memory_order_relaxed);
    lane->jobs[batch->count++] = job;
    lane->times.cost_ns += job->cost_ns;

    meter_count_wait(scheduler, job, now_ns);
    job_mark_started(job);
    job->parts->running++;
    job->parts->queued = false;
    queue_charge(&class->queue, job->cost_ns, job->cost_factor);
    queue_pop(&class->queue);
    pace_started(&class->pace, job_client_queue(job), job, job->cost_ns, now_ns);
}

static void fill_batch(struct scheduler *scheduler, struct engine_lane *lane, struct job *job,
                       uint64_t batch_items, struct pass *pass)
{
    struct class_state *class = &scheduler->classes[job->lane_class];

    do
        add_job(scheduler, lane, job, pass->now_ns);
    while (lane->batch.count < batch_items &&
           (job = next_job(scheduler, lane->engine, class, lane, pass)));
    if (class->queue.turn_ns == 0)
        queue_end_turn(&class->queue);
    counter_add(&scheduler->setup.counters->images_batches, !encodes(&lane->batch));
}

static void work(struct engine_thread *thread)
{
    struct engine_lane *lane = container_of(thread, struct engine_lane, thread);
    const struct scheduled_engine *engine = lane->engine;

    engine->kind->run(engine->engine, (unsigned)(lane - engine->lanes), &lane->batch);
}

/* Gives the lane its thread, and the memory that its next batch may take. */
static enum status equip(struct scheduler *scheduler, const struct scheduled_engine *engine,
                         struct engine_lane *lane, uint64_t now_ns, struct error *error)
{
    const uint64_t wanted = max_u64(engine->engine->wanted_bytes, lane->held_bytes);

    lane->engine = engine;
    lane->lent_bytes = wanted - lane->held_bytes;
    if (engine_thread_create(&lane->thread, work, scheduler->setup.engine_fd, 0, error))
        return error_status(error);
    if (wanted && !lending_to_decoder(&scheduler->memory, lane->lent_bytes, now_ns))
        return failure(error, STATUS_NO_MEMORY, "the %s engine has no room in the device's budget",
                       engine->kind->name);
    lane->batch.allowed_bytes = wanted;
    lane->batch.trusts_files = scheduler->setup.settings.trusts_jpeg_files;
    return STATUS_OK;
}

bool engine_batches_start(struct scheduler *scheduler, enum lane_class lane_class,
                          uint32_t jobs_max, struct pass *pass)
{
    struct scheduled_engine *engine = &scheduler->engines[lane_class - LANE_ENGINE];
    struct class_state *class = &scheduler->classes[lane_class];
    enum lane_use use = USE_RUN;
    struct error error;

    if (!engine->engine) {
        engines_open(scheduler, engine);
        return false;
    }

    struct engine_lane *lane = engines_choose_lane(engine, pass->now_ns, &use);
    if (!lane)
        return false;
    memory_refresh(&scheduler->memory, pass->now_ns, false);
    lane->batch.count = 0;
    lane->times.cost_ns = 0;

    /* The first job gets its scratch before the lane gets its loan, which could leave it no room.
     */
    struct job *job = next_job(scheduler, engine, class, lane, pass);
    if (!job)
        return false;

    const uint64_t batch_items = min_u64(jobs_max, engine->engine->batch_items);
    if (awaits_rest_of_burst(job, batch_items, pass->now_ns)) {
        pass->progress = true;
        return false;
    }
    /* If the engine can have no lane at all, its jobs do not wait for one. */
    if (equip(scheduler, engine, lane, pass->now_ns, &error)) {
        for (; !class->busy_lanes && (job = queue_peek(&class->queue)); pass->progress = true)
            engines_pass_on(scheduler, job, &error, pass->now_ns);
        return false;
    }
    if (use != USE_START)
        fill_batch(scheduler, lane, job, batch_items, pass);
    lane->is_long = lane->times.cost_ns > LONG_ITEM_NS;
    /* A lane's start adds to the batch's time limit, and is not charged to the batch's jobs. */
    if (use != USE_RUN)
        lane->times.cost_ns += engine->engine->start_ns;
    run_batch(scheduler,
              (lane_class - LANE_ENGINE) * ENGINE_LANES_MAX + (unsigned)(lane - engine->lanes),
              pass->now_ns);
    return true;
}

/* A job was charged its estimate, and now pays for its part of the time that the batch took. */
static void finish_item(struct scheduler *scheduler, const struct engine_lane *lane, uint32_t index,
                        uint64_t now_ns)
{
    struct counters *counters = scheduler->setup.counters;
    _Atomic uint64_t *const decoded[DECODERS] = {&counters->images_decoded_hardware,
                                                 &counters->images_decoded_cuda,
                                                 &counters->images_decoded_cpu};
    const struct engine_item *item = &lane->batch.items[index];
    struct job *job = lane->jobs[index];
    struct class_state *class = &scheduler->classes[job->lane_class];
    const uint64_t used_ns = (uint64_t)((double)lane->thread.run_ns * (double)job->cost_ns /
                                        (double)lane->times.cost_ns);

    queue_correct(&class->queue, job_client_queue(job), (int64_t)(used_ns - job->cost_ns),
                  job->cost_factor);
    if (class->pace.is_strict)
        pace_finished(&class->pace, job_client_queue(job), now_ns);
    /* Beside a GPU, a decoder's time is that of a core or of separate hardware. */
    if (!scheduler->estimator.is_gpu)
        counter_add(&job_client(job)->usage->device_ns, used_ns);
    if (!item->error.status)
        counter_add(item->encoding.picture ? &counters->images_encoded : decoded[item->decoder], 1);
    if (item->encoding.picture)
        encoding_end(job, &item->encoding);

    const unsigned next_class = job->lane_class + 1U;
    const bool passes_on = item->error.status == STATUS_UNSUPPORTED && next_class < LANE_CLASSES;

    if (!finish_engine_work(scheduler, job, item->error.status && !passes_on ? &item->error : NULL,
                            used_ns))
        return;
    if (passes_on)
        route_to(scheduler, job, route_choose_engine(scheduler, job, next_class, now_ns), now_ns);
    else
        finish_engine_node(scheduler, job, now_ns);
}

static enum status end_batch(struct scheduler *scheduler, unsigned number, uint64_t now_ns,
                             struct error *error)
{
    struct engine_lane *lane = lane_at(scheduler, number);
    const struct engine_batch *batch = &lane->batch;
    const bool start_has_failed =
        !batch->count && batch->allowed_bytes && batch->start_error.status;
    bool has_failure = start_has_failed;

    for (uint32_t i = 0; i < batch->count; i++)
        has_failure |= batch->items[i].error.status != STATUS_OK;
    if (has_failure && finish_check_device(scheduler, error))
        return error_status(error);
    if (start_has_failed)
        engines_report_failed_start(&scheduler->engines[number / ENGINE_LANES_MAX],
                                    &batch->start_error, now_ns);
    lending_settle(&scheduler->memory, ROLE_DECODER, lane->lent_bytes, lane->held_bytes,
                   batch->held_bytes);
    lane->held_bytes = batch->held_bytes;
    if (batch->count && !encodes(batch))
        counter_add(&scheduler->setup.counters->images_decoding_us,
                    lane->thread.run_ns / NS_PER_US);
    counter_add(&scheduler->setup.counters->jobs_running_us,
                (now_ns - lane->times.started_ns) * batch->count / NS_PER_US);
    for (uint32_t i = 0; i < batch->count; i++)
        finish_item(scheduler, lane, i, now_ns);
    time_limits_end(scheduler, LANES_MAX + number);
    lane->busy = false;
    lane->times.check_ns = now_ns + IDLE_NS;
    class_at(scheduler, number)->busy_lanes--;
    if (!lane->held_bytes)
        scheduler->active_engine_lanes &= ~(1U << number);
    return STATUS_OK;
}

/* Tells the engine about the jobs that must stop. Each gets its cause here. */
static enum status check_batch(struct scheduler *scheduler, unsigned number, uint64_t now_ns,
                               struct error *error)
{
    struct engine_lane *lane = lane_at(scheduler, number);
    struct engine_batch *batch = &lane->batch;
    const double scale = (double)(now_ns - lane->times.started_ns) / (double)lane->times.cost_ns;

    for (uint32_t i = 0; i < batch->count; i++) {
        struct job *job = lane->jobs[i];

        if (!job->parts->error.status &&
            finish_check_may_go_on(scheduler, job, (uint64_t)(scale * (double)job->cost_ns),
                                   &job->parts->error))
            atomic_store(&batch->items[i].must_stop, true);
    }
    return time_limits_check_engine(scheduler, LANES_MAX + number, lane->engine->kind->name,
                                    &lane->times, now_ns, error);
}

/* An empty batch makes the engine give back the lane's memory. */
static void empty_lane(struct scheduler *scheduler, unsigned number, uint64_t now_ns)
{
    struct engine_lane *lane = lane_at(scheduler, number);

    lane->batch.count = 0;
    lane->batch.allowed_bytes = lane->lent_bytes = 0;
    lane->is_long = false;
    run_batch(scheduler, number, now_ns);
}

enum status engine_batches_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                                   struct error *error)
{
    for (uint32_t left = scheduler->active_engine_lanes; left; left &= left - 1) {
        const unsigned number = (unsigned)__builtin_ctz(left);
        const struct engine_lane *lane = lane_at(scheduler, number);

        if (!lane->busy) {
            if (now_ns >= lane->times.check_ns ||
                lending_is_recalled(&scheduler->memory, ROLE_DECODER, now_ns))
                empty_lane(scheduler, number, now_ns);
        } else if (!atomic_load(&lane->thread.is_running)) {
            *progress = true;
            if (end_batch(scheduler, number, now_ns, error))
                return error_status(error);
        } else if (now_ns >= lane->times.check_ns &&
                   check_batch(scheduler, number, now_ns, error)) {
            return error_status(error);
        }
    }
    return STATUS_OK;
}

uint64_t engine_batches_next_ns(const struct scheduler *scheduler)
{
    uint64_t next_ns = NEVER_NS;

    for (uint32_t left = scheduler->active_engine_lanes; left; left &= left - 1) {
        const unsigned number = (unsigned)__builtin_ctz(left);

        next_ns = min_u64(next_ns, scheduler->engines[number / ENGINE_LANES_MAX]
                                       .lanes[number % ENGINE_LANES_MAX]
                                       .times.check_ns);
    }
    return next_ns;
}
