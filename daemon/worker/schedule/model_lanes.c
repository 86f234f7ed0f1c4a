#include "daemon/worker/schedule/model_lanes.h"

#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/model_batches.h"
#include "daemon/worker/schedule/model_queue.h"
#include "daemon/worker/schedule/model_room.h"
#include "daemon/worker/schedule/time_limits.h"

/* Loads may take seconds, so they leave the other lanes to batches. */
#define LOADS_MAX 2U
/* Nothing announces that memory has become free, so a model that waits for it asks this often. */
#define RETRY_NS (2 * NS_PER_MS)
/* The inflight table lists no job for a load or a trial, so nothing else would stop one that keeps
 * ending workers. This is as many as a job is allowed kills from outside. */
#define ATTEMPTS_MAX 8U

static void look_again_at(struct scheduler *scheduler, uint64_t ns)
{
    struct models *models = &scheduler->models;

    models->due_ns = models->due_ns ? min_u64(models->due_ns, ns) : ns;
}

static bool may_load(const struct scheduler *scheduler)
{
    unsigned loads = 0;

    for (unsigned i = 0; i < MODEL_LANES; i++)
        loads +=
            scheduler->model_lanes[i].model && scheduler->model_lanes[i].task.action == MODEL_LOAD;
    /* The first load opens the runtime. */
    return loads < (scheduler->model_runtime ? LOADS_MAX : 1);
}

static bool is_available(const struct scheduler *scheduler, const struct model *model)
{
    return !model->is_busy && (model->session || may_load(scheduler));
}

static bool may_be_served(const struct job *job, const void *context)
{
    const struct scheduler *scheduler = context;
    const struct model *model = job_model(job);

    return is_available(scheduler, model) &&
           (model->session ? job->parts->skipped_in : model->skipped_in) != scheduler->models.round;
}

/* There is one. It fails if the lane can have no thread. */
static enum status take_idle_lane(struct scheduler *scheduler, struct model_lane **found,
                                  struct error *error)
{
    for (*found = scheduler->model_lanes; (*found)->model;)
        ++*found;
    return engine_thread_create(&(*found)->task.thread, model_task_do, scheduler->setup.engine_fd,
                                2 * scheduler->setup.backend->tuning.spin_ns, error);
}

static void set_task(struct scheduler *scheduler, struct model_lane *lane, struct model *model,
                     enum model_action action, uint64_t lent_bytes)
{
    struct model_task *task = &lane->task;

    task->engine = scheduler->setup.model_engine;
    task->backend = scheduler->setup.backend;
    task->library = scheduler->setup.model_library;
    task->runtime = scheduler->model_runtime;
    task->action = action;
    task->bundle = model->bundle;
    task->bundle_bytes = model->size;
    task->session = model->session;
    task->memory = (struct model_memory){model->held_bytes + lent_bytes, model->held_bytes, false};
    lane->model = model;
    lane->lent_bytes = lent_bytes;
    lane->job_count = 0;
    lane->times.cost_ns = 0;
}

static void start_task(struct scheduler *scheduler, struct model_lane *lane, struct pass *pass)
{
    lane->model->is_busy = pass->progress = true;
    scheduler->busy_model_lanes++;
    scheduler->classes[LANE_MODEL].busy_lanes += lane->task.action == MODEL_RUN;
    time_limits_begin_engine(scheduler,
                             FIRST_MODEL_LANE + (unsigned)(lane - scheduler->model_lanes),
                             lane->jobs, lane->job_count, &lane->times, pass->now_ns);
    engine_thread_run(&lane->task.thread);
}

/* Gives a lane the task, or a load if the model needs that first. */
static enum room prepare(struct scheduler *scheduler, const struct model_need *need,
                         enum model_action action, struct pass *pass, struct model_lane **lane,
                         struct error *error)
{
    struct model_info *info = need->model->info;
    uint64_t lent_bytes = 0;

    action = need->model->session ? action : MODEL_LOAD;
    if (action != MODEL_RUN && info->unfinished_attempts >= ATTEMPTS_MAX) {
        info->unfinished_attempts = 0;
        (void)failure(error, STATUS_FAULT, "the worker ended %u times in a row as it %s the model",
                      ATTEMPTS_MAX, action == MODEL_LOAD ? "loaded" : "loaded or tried");
        return ROOM_NEVER;
    }
    if (take_idle_lane(scheduler, lane, error))
        return ROOM_NEVER;

    const enum room room = model_room_find(scheduler, need, pass, &lent_bytes, error);
    if (room == ROOM_LENT) {
        set_task(scheduler, *lane, need->model, action, lent_bytes);
        info->unfinished_attempts += action != MODEL_RUN;
    } else {
        look_again_at(scheduler, pass->now_ns + RETRY_NS);
    }
    return room;
}

static bool is_answered(const struct model *model, const struct model_request *request)
{
    struct trial_outputs outputs;

    return request->is_trial ? trials_find(&model->info->facts.trials, &request->inputs, &outputs)
                             : atomic_load(&model->info->is_known);
}

static void serve_requests(struct scheduler *scheduler, struct model *model, struct pass *pass)
{
    while (!list_is_empty(&model->requests)) {
        struct model_request *request =
            container_of(model->requests.next, struct model_request, link);
        const struct model_need need = {model, NULL, &request->lacked_bytes, &request->waiting_ns};
        struct model_lane *lane = NULL;
        struct error error = {0};

        if (!is_answered(model, request)) {
            if (!is_available(scheduler, model) || scheduler->busy_model_lanes == MODEL_LANES)
                return;

            const enum room room = prepare(scheduler, &need, MODEL_TRIAL, pass, &lane, &error);
            if (room == ROOM_IN_SCRATCH)
                model_queue_restart(scheduler, NULL, pass->now_ns);
            if (room == ROOM_LENT) {
                lane->task.batch.shapes = request->inputs;
                start_task(scheduler, lane, pass);
            }
            if (room != ROOM_NEVER)
                return;
        }
        list_remove(&request->link);
        request->done(request, error.status ? &error : NULL);
        pass->progress = true;
    }
}

/* Unloads or frees the model, if that is due. Returns whether it is still there. */
static bool tidy(struct scheduler *scheduler, struct model *model, struct pass *pass)
{
    struct model_lane *lane = NULL;
    struct error error;

    if (model->is_busy || (model->users && !model->must_unload))
        return true;
    /* Only a model that has a session is ever marked. */
    if (!model->session) {
        model_destroy(model);
        return false;
    }
    if (model->users && pass->now_ns < model->keep_until_ns) {
        look_again_at(scheduler, model->keep_until_ns);
    } else if (scheduler->busy_model_lanes == MODEL_LANES ||
               take_idle_lane(scheduler, &lane, &error)) {
        look_again_at(scheduler, pass->now_ns + RETRY_NS);
    } else {
        set_task(scheduler, lane, model, MODEL_UNLOAD, 0);
        start_task(scheduler, lane, pass);
    }
    return true;
}

/* Starts what the job whose turn it is needs, or else skips the job for now. Returns whether that
 * is a batch. */
static bool serve_job(struct scheduler *scheduler, struct job *job, uint32_t jobs_max,
                      const struct job **starved, struct pass *pass)
{
    const struct model_need need = {job_model(job), job, &job->parts->lacked_bytes,
                                    &job->timing.waiting_ns};
    struct queue *queue = model_queue(scheduler);
    struct model_lane *lane = NULL;
    struct error error;
    const enum room room = prepare(scheduler, &need, MODEL_RUN, pass, &lane, &error);

    if (room == ROOM_NEVER) {
        queue_pop(queue);
        finish_abandon(scheduler, job, &error);
        pass->progress = true;
        return false;
    }
    if (room != ROOM_LENT) {
        *starved = *starved || room != ROOM_IN_SCRATCH ? *starved : job;
        *(need.model->session ? &job->parts->skipped_in : &need.model->skipped_in) =
            scheduler->models.round;
        return false;
    }
    if (lane->task.action == MODEL_RUN)
        model_batch_fill(scheduler, lane, jobs_max, pass->now_ns);
    start_task(scheduler, lane, pass);
    /* A client that had nothing for this batch may have a job for another model. */
    queue_end_turn(queue);
    queue_unpark_all(queue);
    return lane->job_count;
}

bool model_lanes_dispatch(struct scheduler *scheduler, uint32_t jobs_max, struct pass *pass)
{
    const struct job *starved = NULL;
    bool started = false;

    memory_refresh(&scheduler->memory, pass->now_ns, false);
    model_room_serve_jobs(scheduler, pass->now_ns);
    scheduler->models.have_changed = false;
    scheduler->models.due_ns = 0;
    scheduler->models.round++;
    list_for_each (node, &scheduler->models.all)
        if (tidy(scheduler, container_of(node, struct model, link), pass))
            serve_requests(scheduler, container_of(node, struct model, link), pass);
    for (struct job *job; jobs_max > (started && jobs_max == 1) &&
                          scheduler->busy_model_lanes < MODEL_LANES &&
                          (job = model_queue_find(scheduler, may_be_served, scheduler));)
        started |= serve_job(scheduler, job, jobs_max, &starved, pass);
    queue_unpark_all(model_queue(scheduler));
    if (starved)
        model_queue_restart(scheduler, starved, pass->now_ns);
    /* While jobs run one at a time, the end of any batch may be this class's turn. */
    scheduler->models.have_changed |= jobs_max <= 1 && !queue_is_empty(model_queue(scheduler));
    return started;
}

void model_lanes_stop(struct scheduler *scheduler)
{
    for (unsigned i = 0; i < MODEL_LANES; i++)
        engine_thread_destroy(&scheduler->model_lanes[i].task.thread);
    if (scheduler->model_runtime)
        scheduler->setup.model_engine->close(scheduler->model_runtime);
}
