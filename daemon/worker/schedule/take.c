#include "daemon/worker/schedule/take.h"

#include "daemon/worker/schedule/finish.h"

static uint64_t take_piece(struct scheduler *scheduler, struct lane *lane, struct job *job,
                           uint64_t length)
{
    struct job_parts *parts = job->parts;
    const struct slice slice = slice_of_piece(job, parts->next_item, parts->next_offset, length);

    assert(lane->batch.totals.slices == 0 && slice_is_piece(&slice));
    lane->piece_number = parts->pieces_started++;
    parts->next_offset = (parts->next_offset + length) % job->length;
    parts->next_item += parts->next_offset == 0;
    parts->running++;
    return take_slice(scheduler, lane, slice);
}

/* Neighbouring items with the same plan make one slice. */
static uint64_t take_whole_items(struct scheduler *scheduler, struct lane *lane, struct job *job,
                                 uint32_t items)
{
    struct job_parts *parts = job->parts;
    uint64_t kib = 0;

    for (const uint32_t end = parts->next_item + items; parts->next_item < end; parts->running++) {
        const uint32_t first = parts->next_item;
        const struct plan *plan = job_plan_of(job, first);

        while (parts->next_item < end && job_plan_of(job, parts->next_item) == plan)
            parts->next_item++;
        kib +=
            take_slice(scheduler, lane, slice_of_items(job, plan, first, parts->next_item - first));
    }
    return kib;
}

bool take_part(struct scheduler *scheduler, struct lane *lane, struct job *job, uint32_t items,
               uint64_t piece, uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[lane->lane_class];
    const bool one_at_a_time = job_keeps_state(job);
    struct error error;

    if (!job->parts)
        job->parts = calloc(1, sizeof *job->parts + job->plan->partial_words * sizeof(uint64_t));
    if (!job->parts) {
        (void)failure_memory(&error);
        queue_pop(&class->queue);
        finish_abandon(scheduler, job, &error);
        return true;
    }

    const uint64_t kib = piece ? take_piece(scheduler, lane, job, piece)
                               : take_whole_items(scheduler, lane, job, one_at_a_time ? 1 : items);
    job->parts->queued = job_items_left(job) && !one_at_a_time;
    if (job->parts->queued)
        queue_end_turn(&class->queue);
    else
        queue_pop(&class->queue);
    pace_started(&class->pace, &class->queue, job_client_queue(job), job, kib, now_ns);
    return !job->parts->queued;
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
        queue_refund(client, slice_work_kib(slice), job->cost_factor);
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
        queue_push_front(&class->queue, client, job);
    }
    batch_reset(&lane->batch, 0);
}
