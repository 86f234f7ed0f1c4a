#include "daemon/worker/schedule/model_results.h"

#include "daemon/worker/memory/lending.h"
#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/model_batches.h"
#include "daemon/worker/schedule/model_queue.h"
#include "daemon/worker/schedule/time_limits.h"
#include "kernels/steps/model/predict.h"

#include <inttypes.h>

/* A model stays loaded for this many times as long as loading it and its first run took. So models
 * that take turns spend most of their time on jobs. */
#define KEEP_FACTOR 2U

static bool is_trial_of(const struct model_request *request, const struct model_task *task)
{
    return request->is_trial &&
           memcmp(&request->inputs, &task->batch.shapes, sizeof request->inputs) == 0;
}

/* Fails the requests that the task was for. A lack of memory only makes them ask for more. */
static void fail_requests(struct model *model, const struct model_task *task)
{
    struct list failed;

    list_init(&failed);
    list_for_each (node, &model->requests) {
        struct model_request *request = container_of(node, struct model_request, link);

        if (task->action != MODEL_LOAD && !is_trial_of(request, task))
            continue;
        request->lacked_bytes = max_u64(task->memory.allowed_bytes, 1);
        if (task->error.status != STATUS_NO_MEMORY) {
            list_remove(node);
            list_append(&failed, node);
        }
    }
    /* Answering one request may remove others. */
    while (!list_is_empty(&failed)) {
        struct model_request *request = container_of(failed.next, struct model_request, link);

        list_remove(&request->link);
        request->done(request, &task->error);
    }
}

static void end_load(struct scheduler *scheduler, struct model *model,
                     const struct model_task *task, uint64_t now_ns)
{
    struct model_info *info = model->info;

    scheduler->model_runtime = task->runtime;
    model->lacked_bytes =
        task->error.status == STATUS_NO_MEMORY ? max_u64(task->memory.allowed_bytes, 1) : 0;
    if (task->error.status && !model->lacked_bytes) {
        model_queue_fail(scheduler, model, &task->error);
        fail_requests(model, task);
    }
    if (task->error.status)
        return;
    model->session = task->session;
    model->keep_until_ns = now_ns + KEEP_FACTOR * task->thread.run_ns;
    sizing_note_load(&model->sizing, model->held_bytes);
    counter_add(&info->counters.loads, 1);
    if (!atomic_load(&info->is_known)) {
        info->facts.signature = task->signature;
        info->placement = task->placement;
        atomic_store(&info->is_known, true);
    }
}

static void end_trial(struct model *model, struct model_task *task)
{
    struct model_facts *facts = &model->info->facts;

    if (!task->error.status) {
        trials_add(&facts->trials, &task->batch.shapes, &task->outputs,
                   predict_agrees(&facts->signature, &task->batch.shapes, &task->outputs));
        return;
    }
    (void)failure(&task->error, task->error.status,
                  "the model's output has no stated size, and a trial run on zeros failed: %s",
                  task->error.message);
    fail_requests(model, task);
}

static void count_use(struct scheduler *scheduler, struct model *model, uint64_t now_ns)
{
    model->used_ns = model->asked_ns = now_ns;
    list_remove(&model->link);
    list_append(&scheduler->models.all, &model->link);
    counter_set(&model->info->counters.is_loaded, model->session != NULL);
    counter_set(&model->info->counters.bytes, model->held_bytes);
}

static enum status end_task(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                            struct error *error)
{
    struct model_lane *lane = &scheduler->model_lanes[index];
    struct model_task *task = &lane->task;
    struct model *model = lane->model;

    if (task->error.status && finish_check_device(scheduler, error))
        return error_status(error);
    if (task->error.status == STATUS_CANCELLED)
        (void)failure(&task->error, STATUS_TIMEOUT, "it ran past the time limit of %" PRIu64 " ms",
                      scheduler->setup.settings.time_limit_ns / NS_PER_MS);
    lending_settle(&scheduler->memory, ROLE_MODEL, lane->lent_bytes, model->held_bytes,
                   task->memory.held_bytes);
    model->held_bytes = task->memory.held_bytes;
    if (task->error.status == STATUS_NO_MEMORY) {
        model->is_at_limit = task->memory.is_at_limit;
        memory_refresh(&scheduler->memory, now_ns, true);
    }
    if (task->action == MODEL_RUN && !model->sizing.largest_bytes && !task->error.status)
        model->keep_until_ns += (KEEP_FACTOR + 1) * task->thread.run_ns;
    /* A load before a trial takes back only its own count, since the trial may be what is fatal. */
    model->info->unfinished_attempts = task->action == MODEL_LOAD &&
                                               atomic_load(&model->info->is_known) &&
                                               !list_is_empty(&model->requests)
                                           ? model->info->unfinished_attempts - 1
                                           : 0;

    if (task->action == MODEL_LOAD)
        end_load(scheduler, model, task, now_ns);
    else if (task->action == MODEL_TRIAL)
        end_trial(model, task);
    else if (task->action == MODEL_RUN)
        model_batch_finish(scheduler, lane, now_ns);
    else
        model->session = NULL;
    if (task->error.status != STATUS_NO_MEMORY &&
        (task->action != MODEL_LOAD || task->error.status))
        model->starved_ns = 0;
    model->must_unload &= model->session != NULL;
    count_use(scheduler, model, now_ns);
    time_limits_end(scheduler, FIRST_MODEL_LANE + index);
    scheduler->classes[LANE_MODEL].busy_lanes -= task->action == MODEL_RUN;
    scheduler->busy_model_lanes--;
    scheduler->models.have_changed = true;
    model->is_busy = false;
    lane->model = NULL;
    return STATUS_OK;
}

/* A load cannot be stopped, and a large one may take any time. */
static bool is_watched(const struct model_lane *lane)
{
    return lane->model && (lane->task.action == MODEL_RUN || lane->task.action == MODEL_TRIAL);
}

static enum status check_task(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                              struct error *error)
{
    struct model_lane *lane = &scheduler->model_lanes[index];

    /* This asks again at each check, in case the call had not begun at the last one. */
    if ((lane->job_count ? model_batch_is_unwanted(scheduler, lane, now_ns)
                         : !lane->model->users) ||
        now_ns - lane->times.started_ns > scheduler->setup.settings.time_limit_ns)
        lane->task.engine->interrupt(lane->model->session);
    return time_limits_check_engine(scheduler, FIRST_MODEL_LANE + index, "model", &lane->times,
                                    now_ns, error);
}

enum status model_results_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                                  struct error *error)
{
    for (unsigned i = 0; i < MODEL_LANES; i++) {
        const struct model_lane *lane = &scheduler->model_lanes[i];
        const bool is_done = lane->model && !atomic_load(&lane->task.thread.is_running);

        *progress |= is_done;
        if (is_done ? end_task(scheduler, i, now_ns, error)
                    : is_watched(lane) && now_ns >= lane->times.check_ns &&
                          check_task(scheduler, i, now_ns, error))
            return error_status(error);
    }
    return STATUS_OK;
}

uint64_t model_results_next_ns(const struct scheduler *scheduler)
{
    uint64_t next_ns = scheduler->models.due_ns ? scheduler->models.due_ns : NEVER_NS;

    for (unsigned i = 0; i < MODEL_LANES; i++)
        if (is_watched(&scheduler->model_lanes[i]))
            next_ns = min_u64(next_ns, scheduler->model_lanes[i].times.check_ns);
    return next_ns;
}
