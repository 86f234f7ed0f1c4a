#include "daemon/worker/schedule/finish.h"

#include "daemon/worker/run/commit.h"
#include "daemon/worker/run/records.h"

static inline void end_job(struct scheduler *scheduler, struct job *job, const struct error *error)
{
    if (job->suspect)
        scheduler->classes[job->lane_class].suspects--;
    job_commit(job, error);
}

static void end_if_idle(struct scheduler *scheduler, struct job *job)
{
    const struct job_parts *parts = job->parts;

    if (!parts->queued && parts->running == 0)
        end_job(scheduler, job, parts->error.status ? &parts->error : NULL);
}

void finish_abandon(struct scheduler *scheduler, struct job *job, const struct error *error)
{
    account_stop_waiting(job_account(job), &job->memory);
    if (!job->parts) {
        end_job(scheduler, job, error);
        return;
    }
    job->parts->error = *error;
    job->parts->queued = false;
    end_if_idle(scheduler, job);
}

enum status finish_check_device(struct scheduler *scheduler, struct error *error)
{
    struct backend *backend = scheduler->setup.backend;
    bool done = false;

    /* This asks the first heavy lane, because a light one may answer without asking the device. */
    return backend->calls->poll(backend, backend->tuning.light_lanes, &done, error);
}

static void finish_part(struct scheduler *scheduler, const struct slice *slice,
                        const struct error *error, uint64_t now_ns)
{
    struct job *job = slice->job;
    struct job_parts *parts = job->parts;

    parts->running--;
    parts->pieces_finished += slice_is_piece(slice);
    if (error)
        parts->error = *error;
    /* A stack of frames leaves the queue while each frame runs, since the next one needs its state.
     */
    if (job_keeps_state(job) && parts->next_item < job->item_count && !parts->error.status &&
        !job->ring->closed) {
        parts->queued = true;
        scheduler_enqueue(scheduler, job, now_ns);
    }
    end_if_idle(scheduler, job);
}

enum status finish_batch(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns,
                         struct error *error)
{
    const struct batch *batch = &lane->batch;
    struct pace *pace = &scheduler->classes[lane->lane_class].pace;
    struct error store_error;

    for (const struct slice *slice = batch->slices; slice < batch->slices + batch->totals.slices;
         slice++) {
        const struct error *outcome = lane->error.status ? &lane->error : NULL;
        struct job *job = slice->job;

        if (job->memory.uses_device)
            memory_unclaim(job_account(job), &job->memory, slice->scratch_bytes);
        if (pace_applies(pace, job))
            pace_finished(pace, job_client_queue(job), now_ns);
        if (!outcome && !job->ring->closed &&
            records_store(slice, batch->memory.partials + slice->partial_at,
                          scheduler->setup.backend, &store_error)) {
            if (finish_check_device(scheduler, error))
                return error_status(error);
            outcome = &store_error;
        }
        if (job->parts)
            finish_part(scheduler, slice, outcome, now_ns);
        else
            end_job(scheduler, job, outcome);
    }
    return STATUS_OK;
}
