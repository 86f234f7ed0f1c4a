#include "daemon/worker/schedule/engines.h"

#include "daemon/worker/memory/lending.h"
#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/route.h"

#include <stdio.h>

#define RETRY_NS (10 * NS_PER_S)

void engines_start(struct scheduler *scheduler)
{
    for (unsigned i = 0; i < ENGINE_COUNT; i++) {
        struct scheduled_engine *engine = &scheduler->engines[i];

        engine->kind = scheduler->setup.engines[i];
        engine->settings =
            (struct engine_settings){scheduler->setup.settings.jpeg_decoder, backend_count_cores(),
                                     scheduler->setup.settings.work_queues};
        /* Any engine but the last may load kernels. */
        engine->task = (struct task){.needs_quiet = i < ENGINE_COUNT - 1, .run = engines_do_open};
    }
}

void engines_stop(struct scheduler *scheduler)
{
    for (struct scheduled_engine *engine = scheduler->engines;
         engine < scheduler->engines + ENGINE_COUNT; engine++) {
        for (unsigned i = 0; i < ENGINE_LANES_MAX; i++) {
            engine_thread_destroy(&engine->lanes[i].thread);
            lending_settle(&scheduler->memory, ROLE_DECODER, 0, engine->lanes[i].held_bytes, 0);
        }
        if (engine->engine)
            engine->kind->close(engine->engine);
    }
}

void engines_open(struct scheduler *scheduler, struct scheduled_engine *engine)
{
    if (engine->is_opening)
        return;
    engine->is_opening = true;
    blocking_thread_submit(scheduler->setup.blocking, &engine->task);
}

bool engines_are_opening(const struct scheduler *scheduler)
{
    for (unsigned i = 0; i < ENGINE_COUNT; i++)
        if (scheduler->engines[i].is_opening)
            return true;
    return false;
}

bool engines_do_open(struct task *task, struct backend *backend)
{
    struct scheduled_engine *engine = container_of(task, struct scheduled_engine, task);

    engine->error.status =
        engine->kind->open(backend, &engine->settings, &engine->opened, &engine->error);
    return true;
}

enum status engines_opened(struct scheduler *scheduler, struct task *task, uint64_t now_ns,
                           struct error *error)
{
    struct scheduled_engine *engine = container_of(task, struct scheduled_engine, task);
    struct queue *queue = &scheduler->classes[LANE_ENGINE + (engine - scheduler->engines)].queue;
    char what[48];

    engine->is_opening = false;
    if (!engine->error.status) {
        engine->engine = engine->opened;
        return STATUS_OK;
    }
    if (finish_check_device(scheduler, error))
        return error_status(error);
    (void)snprintf(what, sizeof what, "the %s engine cannot start", engine->kind->name);
    log_seldom(&engine->failures, what, engine->error.message);
    /* A library that is missing stays so, but memory may come back. */
    engine->retry_ns = engine->error.status == STATUS_UNSUPPORTED ? NEVER_NS : now_ns + RETRY_NS;
    for (struct job *job; (job = queue_peek(queue));)
        engines_pass_on(scheduler, job, &engine->error, now_ns);
    return STATUS_OK;
}

static bool has_started(const struct engine_lane *lane, const struct engine *engine)
{
    return !engine->start_ns || lane->held_bytes;
}

struct engine_lane *engines_choose_lane(struct scheduled_engine *engine, uint64_t now_ns,
                                        enum lane_use *use)
{
    struct engine_lane *unstarted = NULL;
    bool one_is_starting = false;
    bool one_has_started = false;

    for (struct engine_lane *lane = engine->lanes;
         lane < engine->lanes + engine->engine->lane_count; lane++) {
        if (!has_started(lane, engine->engine)) {
            one_is_starting |= lane->busy;
            unstarted = unstarted ? unstarted : lane;
        } else if (lane->busy) {
            one_has_started = true;
        } else {
            *use = USE_RUN;
            return lane;
        }
    }
    *use = one_has_started ? USE_START : USE_START_AND_RUN;
    return one_is_starting || (one_has_started && now_ns < engine->start_retry_ns) ? NULL
                                                                                   : unstarted;
}

void engines_report_failed_start(struct scheduled_engine *engine, const struct error *cause,
                                 uint64_t now_ns)
{
    char what[64];

    (void)snprintf(what, sizeof what, "the %s engine cannot start another lane",
                   engine->kind->name);
    log_seldom(&engine->failures, what, cause->message);
    engine->start_retry_ns = now_ns + RETRY_NS;
}

void engines_pass_on(struct scheduler *scheduler, struct job *job, const struct error *cause,
                     uint64_t now_ns)
{
    const unsigned next_class = job->lane_class + 1U;

    queue_pop(&scheduler->classes[job->lane_class].queue);
    if (next_class == LANE_CLASSES) {
        finish_abandon(scheduler, job, cause);
        return;
    }
    memory_stop_waiting(&scheduler->memory, job_account(job), &job->memory);
    route_to(scheduler, job, route_choose_engine(scheduler, job, next_class, now_ns), now_ns);
}
