#include "daemon/worker/schedule/take.h"

#include "daemon/worker/schedule/finish.h"

static void take_piece(struct scheduler *scheduler, struct lane *lane, struct job *job,
                       uint64_t length)
{
    struct job_parts *parts = job->parts;
    const struct slice slice = slice_of_piece(job, parts->next_item, parts->next_offset, length);

    assert(lane->batch.totals.slices == 0 && slice_is_piece(&slice));
    lane->piece_number = parts->pieces_started++;
    parts->next_offset = (parts->next_offset + length) % job->length;
    parts->next_item += parts->next_offset == 0;
    parts->running++;
    take_slice(scheduler, lane, slice);
}

/* Neighbouring items with the same plan make one slice. Items with other plans may cost more than
 * the first, so this may stop early. */
static void take_whole_items(struct scheduler *scheduler, struct lane *lane, struct job *job,
                             uint32_t items)
{
    const uint64_t batch_ns = scheduler->classes[lane->lane_class].batch_ns;
    struct job_parts *parts = job->parts;
    const uint32_t start = parts->next_item;

    while (parts->next_item < start + items) {
        const uint32_t first = parts->next_item;
        const struct plan *plan = job_plan_of(job, first);
        const uint64_t item_ns = estimate_item(&scheduler->estimator, job, plan);
        const uint64_t fitting =
            (batch_ns - min_u64(lane->batch.totals.cost_ns, batch_ns)) / item_ns;
        const uint64_t end = min_u64(start + items, first + max_u64(fitting, first == start));

        if (end == first)
            return;
        while (parts->next_item < end && job_plan_of(job, parts->next_item) == plan)
            parts->next_item++;
        parts->running++;
        take_slice(scheduler, lane,
                   slice_of_items(job, plan, first, parts->next_item - first, item_ns));
    }
}

void take_followers(struct scheduler *scheduler, struct lane *lane, const struct job *last,
                    uint32_t most, struct batch_limits limits, uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[lane->lane_class];
    struct client_queue *client = class->queue.current;
    struct batch_totals *totals = &lane->batch.totals;
    const struct plan *plan = last->plan;
    const uint64_t cost_before_ns = totals->cost_ns;
    const uint64_t turn_end_ns = cost_before_ns + class->queue.turn_end_ns - class->queue.turn_ns;
    struct slice *const first = lane->batch.slices + totals->slices;
    struct slice *const end = first + min_u64(most, batch_count_ops_room(&lane->batch, plan));
    struct slice *slice = first;
    struct job *job = client->first;
    uint64_t moved_bytes = totals->moved_bytes;
    uint64_t cost_ns = cost_before_ns;
    uint32_t partial_at = totals->partial_words;

    for (;
         job && slice < end && cost_ns < turn_end_ns && job->is_direct && job->plan == plan &&
         job->timing.queued_ns == last->timing.queued_ns && job->cost_factor == last->cost_factor &&
         moved_bytes + job->moved_bytes <= limits.moved_bytes &&
         cost_ns + job->cost_ns <= limits.cost_ns;
         job = job->next, slice++) {
        *slice = (struct slice){.job = job,
                                .plan = plan,
                                .item_count = 1,
                                .length = job->length,
                                .moved_bytes = job->moved_bytes,
                                .cost_ns = job->cost_ns,
                                .partial_at = partial_at};
        partial_at += plan->partial_words;
        moved_bytes += job->moved_bytes;
        cost_ns += job->cost_ns;
    }
    if (slice == first)
        return;

    const uint32_t count = (uint32_t)(slice - first);
    totals->slices += count;
    totals->jobs += count;
    totals->items += count;
    totals->table_bytes += count * plan->op_bytes;
    totals->partial_words = partial_at;
    totals->moved_bytes = moved_bytes;
    totals->cost_ns = cost_ns;
    queue_charge(&class->queue, cost_ns - cost_before_ns, last->cost_factor);
    client->first = slice[-1].job;
    queue_pop(&class->queue);
    pace_started(&class->pace, client, slice[-1].job, slice[-1].cost_ns, now_ns);
}

bool take_make_parts(struct scheduler *scheduler, struct job *job)
{
    const uint64_t items = job_is_staged(job) ? min_u64(job->item_count, MODEL_ITEMS_MAX) : 1;
    struct error error;

    if (!job->parts)
        job->parts =
            calloc(1, sizeof *job->parts + items * job->plan->partial_words * sizeof(uint64_t));
    if (job->parts) {
        job->parts->queued = true;
        return true;
    }
    (void)failure_memory(&error);
    queue_pop(&scheduler->classes[job->lane_class].queue);
    finish_abandon(scheduler, job, &error);
    return false;
}

/* A job that has no more to give for now leaves the queue. Otherwise it waits for another turn. */
static void end_turn(struct class_state *class, struct job *job, bool has_more, uint64_t cost_ns,
                     uint64_t now_ns)
{
    job->parts->queued = has_more;
    if (has_more)
        queue_end_turn(&class->queue);
    else
        queue_pop(&class->queue);
    pace_started(&class->pace, job_client_queue(job), job, cost_ns, now_ns);
}

bool take_part(struct scheduler *scheduler, struct lane *lane, struct job *job, uint32_t items,
               uint64_t piece, uint64_t now_ns)
{
    const uint64_t before_ns = lane->batch.totals.cost_ns;
    const bool one_at_a_time = job_keeps_state(job);

    if (!take_make_parts(scheduler, job))
        return true;
    if (piece)
        take_piece(scheduler, lane, job, piece);
    else
        take_whole_items(scheduler, lane, job, one_at_a_time ? 1 : items);
    end_turn(&scheduler->classes[lane->lane_class], job, job_items_left(job) && !one_at_a_time,
             lane->batch.totals.cost_ns - before_ns, now_ns);
    return !job->parts->queued;
}

/* Returns the slice's cost. */
static uint64_t add_cut(struct scheduler *scheduler, struct lane *lane, struct job *job,
                        const struct cut *cut)
{
    struct job_parts *parts = job->parts;
    struct slice slice = slice_of_items(job, job_plan_of(job, parts->next_item), parts->next_item,
                                        parts->scratch.items,
                                        max_u64(cut->cost_ns, scheduler->estimator.item_min_ns));

    slice.moved_bytes = slice.item_count * cut->moved_bytes;
    slice.is_partial = true;
    slice.starts_item = parts->is_fresh;
    slice.ends_item = phases_are_taken(job);
    if (lane->batch.totals.slices == 0)
        lane->piece_number = parts->pieces_started;
    parts->pieces_started++;
    parts->is_fresh = false;
    parts->next_item += slice.ends_item ? slice.item_count : 0;
    parts->running++;
    queue_charge(&scheduler->classes[lane->lane_class].queue, slice.cost_ns, job->cost_factor);
    batch_add(&lane->batch, slice);
    return slice.cost_ns;
}

void take_cut(struct scheduler *scheduler, struct lane *lane, struct job *job, uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[lane->lane_class];

    lane->batch.cut = phases_take(&scheduler->estimator, job, scheduler->slice_ns);

    const uint64_t cost_ns = add_cut(scheduler, lane, job, &lane->batch.cut);
    /* The portions of one phase may run together, but the next phase must wait for them all. */
    end_turn(class, job, job->parts->unit > 0, cost_ns, now_ns);
    queue_end_turn(&class->queue);
}

void take_stage(struct scheduler *scheduler, struct lane *lane, struct job *job, uint64_t now_ns)
{
    const struct cut cut = phases_take(&scheduler->estimator, job, INT64_MAX);

    lane->batch.has_stages = true;
    job->parts->stage_nodes = cut.nodes;
    job->parts->stage_values = cut.values;
    end_turn(&scheduler->classes[lane->lane_class], job, false, add_cut(scheduler, lane, job, &cut),
             now_ns);
}

void take_back(struct scheduler *scheduler, struct lane *lane)
{
    struct class_state *class = &scheduler->classes[lane->lane_class];

    for (uint32_t i = lane->batch.totals.slices; i--;) {
        const struct slice *slice = &lane->batch.slices[i];
        struct job *job = slice->job;
        struct job_parts *parts = job->parts;
        struct client_queue *client = job_client_queue(job);

        if (job->memory.uses_device)
            memory_unclaim(job_account(job), &job->memory, slice->scratch_bytes);
        queue_end_turn(&class->queue);
        queue_correct(&class->queue, client, -(int64_t)slice->cost_ns, job->cost_factor);
        pace_release(&class->pace, client);
        if (parts) {
            if (parts->queued)
                queue_remove(&class->queue, client, NULL, job);
            parts->next_item = slice->first_item;
            parts->next_offset = slice->offset;
            parts->pieces_started -= slice_is_piece(slice);
            parts->running--;
            parts->queued = true;
        }
        queue_undo_pop(&class->queue, client, job);
    }
    batch_reset(&lane->batch, 0);
}
