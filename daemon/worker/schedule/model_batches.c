#include "daemon/worker/schedule/model_batches.h"

#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/meter.h"
#include "daemon/worker/schedule/model_queue.h"

/* A batch stops growing at this time, on a GPU and on the CPU. */
#define GPU_BATCH_NS (20 * NS_PER_MS)
#define CPU_BATCH_NS (100 * NS_PER_MS)
/* An item is charged this much while its model's time is not known. */
#define FIRST_COST_NS NS_PER_MS

static uint64_t batch_max_of(const struct job *job)
{
    return min_u64(job_model_call(job)->items_max, job->pipeline.open->model_failed ? 1
                                                   : job->parts->batch_max ? job->parts->batch_max
                                                                           : MODEL_ITEMS_MAX);
}

static bool may_join(const struct job *job, const void *context)
{
    const struct model_lane *lane = context;
    const struct model_batch *batch = &lane->task.batch;
    const struct model_call *call = job_model_call(job);
    const size_t bytes =
        offsetof(struct trial_inputs, inputs) +
        lane->model->info->facts.signature.input_count * sizeof *call->shapes.inputs;

    return job_model(job) == lane->model && batch->count < batch_max_of(job) &&
           !job->parts->lacked_bytes && memcmp(&call->shapes, &batch->shapes, bytes) == 0;
}

static void add_item(struct model_lane *lane, struct job *job, uint32_t index)
{
    const struct plan *plan = job_plan_of(job, job->parts->next_item);
    const struct plan_node *node = phases_next_engine_node(job);
    const uint8_t *in = slice_held_value(job, node->in, index);
    struct model_batch *batch = &lane->task.batch;
    struct model_item *item = &batch->items[batch->count++];

    *item = (struct model_item){0};
    for (unsigned i = 0; i < lane->model->info->facts.signature.input_count; i++)
        item->inputs[i] = in + node->call->offsets[i];
    do {
        batch->wanted |= 1U << node->call->output_index;
        batch->outputs[node->call->output_index] = node->call->output;
        item->outputs[node->call->output_index] = slice_held_value(job, node->out, index);
    } while (++node < plan->nodes + plan->node_count && node->shares_run);
}

static void add_job(struct scheduler *scheduler, struct model_lane *lane, struct job *job,
                    uint64_t room, uint64_t now_ns)
{
    struct job_parts *parts = job->parts;
    const uint32_t count = (uint32_t)min_u64(parts->scratch.items - parts->items_done, room);
    const double byte_ns = lane->model->sizing.byte_ns;

    for (uint32_t i = 0; i < count; i++)
        add_item(lane, job, parts->items_done + i);
    job->cost_ns =
        count * (byte_ns > 0 ? 1 + (uint64_t)(byte_ns * (double)job_model_call(job)->input_bytes)
                             : FIRST_COST_NS);
    lane->item_counts[lane->job_count] = count;
    lane->jobs[lane->job_count++] = job;
    lane->times.cost_ns += job->cost_ns;
    meter_count_wait(scheduler, job, now_ns);
    parts->running++;
    parts->queued = false;
    queue_charge(model_queue(scheduler), job->cost_ns, job->cost_factor);
    queue_pop(model_queue(scheduler));
}

void model_batch_fill(struct scheduler *scheduler, struct model_lane *lane, uint32_t jobs_max,
                      uint64_t now_ns)
{
    struct job *job = queue_peek(model_queue(scheduler));
    const struct model_call *call = job_model_call(job);
    struct model_batch *batch = &lane->task.batch;
    const uint64_t bytes = sizing_limit(&lane->model->sizing,
                                        scheduler->estimator.is_gpu ? GPU_BATCH_NS : CPU_BATCH_NS,
                                        lane->task.memory.allowed_bytes, now_ns);
    /* A batch of a fixed size is padded, so fewer items would save nothing. */
    uint64_t most = min_u64(call->items_max < UINT64_MAX ? call->items_max
                                                         : max_u64(bytes / call->input_bytes, 1),
                            MODEL_ITEMS_MAX);

    counter_set(&lane->model->info->counters.batch_limit, most);
    batch->shapes = call->shapes;
    batch->wanted = batch->count = 0;
    do {
        most = min_u64(most, batch_max_of(job));
        add_job(scheduler, lane, job, most - batch->count, now_ns);
    } while (batch->count < most && lane->job_count < jobs_max &&
             (job = model_queue_find(scheduler, may_join, lane)));
    queue_end_turn(model_queue(scheduler));
}

bool model_batch_is_unwanted(const struct scheduler *scheduler, const struct model_lane *lane,
                             uint64_t now_ns)
{
    const uint64_t item_ns = (now_ns - lane->times.started_ns) / lane->task.batch.count;
    bool is_unwanted = true;

    for (uint32_t i = 0; i < lane->job_count; i++) {
        struct job *job = lane->jobs[i];

        is_unwanted &= job->parts->error.status ||
                       finish_check_may_go_on(scheduler, job, lane->item_counts[i] * item_ns,
                                              &job->parts->error);
    }
    return is_unwanted;
}

static void learn(struct scheduler *scheduler, const struct model_lane *lane, uint64_t now_ns)
{
    const struct model_task *task = &lane->task;
    const uint32_t count = task->batch.count;
    const uint64_t bytes = count * job_model_call(lane->jobs[0])->input_bytes;
    struct model_counters *counters = &lane->model->info->counters;

    counter_add(&counters->running_us, task->thread.run_ns / NS_PER_US);
    counter_add(&scheduler->setup.counters->jobs_running_us,
                (now_ns - lane->times.started_ns) * lane->job_count / NS_PER_US);
    if (task->error.status == STATUS_NO_MEMORY && count > 1) {
        counter_add(&counters->halvings, 1);
        sizing_note_lack(&lane->model->sizing, bytes, now_ns);
    } else if (!task->error.status) {
        counter_add(&counters->batches, 1);
        counter_add(&counters->items, count);
        counter_add(&counters->sizes[31 - __builtin_clz(2 * count - 1)], 1);
        counter_raise(&counters->largest_batch, count);
        sizing_note_run(&lane->model->sizing, bytes, task->memory.held_bytes, task->thread.run_ns);
    }
}

static void finish_job(struct scheduler *scheduler, const struct model_lane *lane, uint32_t index,
                       uint64_t now_ns)
{
    const struct model_task *task = &lane->task;
    const enum status status = task->error.status;
    struct job *job = lane->jobs[index];
    struct job_parts *parts = job->parts;
    const uint64_t used_ns = task->thread.run_ns * lane->item_counts[index] / task->batch.count;
    const bool is_to_blame = status && status != STATUS_NO_MEMORY && task->batch.count == 1;
    struct error error;

    if (is_to_blame)
        (void)failure(&error, status, "model %.40s: %s",
                      job->plan->pipeline->models[job_model_call(job)->model].name,
                      task->error.message);
    if (!status || (is_to_blame && !parts->error.status))
        job->pipeline.open->model_failed = status;
    queue_correct(model_queue(scheduler), job_client_queue(job), (int64_t)(used_ns - job->cost_ns),
                  job->cost_factor);
    counter_add(&job_client(job)->usage->device_ns, used_ns);
    /* The time of a batch that fails does not count against the limits of jobs that did no harm. */
    if (!finish_engine_work(scheduler, job, is_to_blame ? &error : NULL, status ? 0 : used_ns))
        return;
    if (!status) {
        parts->items_done += lane->item_counts[index];
        job->timing.waiting_ns = 0;
    } else if (task->batch.count > 1) {
        parts->batch_max = task->batch.count / 2;
    } else {
        parts->lacked_bytes = max_u64(task->memory.allowed_bytes, 1);
    }
    if (parts->items_done == parts->scratch.items) {
        finish_engine_node(scheduler, job, now_ns);
        return;
    }
    parts->queued = true;
    job->timing.queued_ns = now_ns;
    queue_push_front(model_queue(scheduler), job_client_queue(job), job);
}

void model_batch_finish(struct scheduler *scheduler, struct model_lane *lane, uint64_t now_ns)
{
    learn(scheduler, lane, now_ns);
    /* Jobs that are tried again go in front of their queues, so those keep their order like this.
     */
    for (uint32_t i = 0; i < lane->job_count; i++)
        finish_job(scheduler, lane, lane->task.error.status ? lane->job_count - 1 - i : i, now_ns);
}
