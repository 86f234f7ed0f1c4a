#include "daemon/worker/run/state.h"

#include "daemon/worker/intake/resources.h"

/* The words that the journal keeps. */
enum {
    KEPT_COPY,
    KEPT_FRAME,
    KEPT_WORDS
};

static enum status make_room(struct job *job, struct error *error)
{
    struct open_pipeline *open = job->pipeline;
    struct client *client = job->client;
    const uint64_t size = round_up(2 * job->state_bytes, SLAB_GRANULE_BYTES);

    if (open->state && open->state->size >= size)
        return STATUS_OK;
    /* A frame that can never run must not cost the stream its state. */
    if (memory_check_size(&client->worker->scheduler.memory, "job", memory_needed(job) + size,
                          error))
        return error_status(error);
    journal_forget(client->journal, open->handle);
    return resources_give_state(client, open, &(struct message){.slab_size = size},
                                &(struct wire_fds){0}, error);
}

enum status state_attach(struct job *job, struct error *error)
{
    struct open_pipeline *open = job->pipeline;
    const unsigned at = job->planes + job->has_second;

    if (job->flags & RING_PIECE_FLAGS)
        return failure(error, STATUS_BAD_REQUEST,
                       "a pipeline that keeps state takes whole frames, not pieces");
    if (open->has_job)
        return failure(error, STATUS_PROTOCOL, "the job was changed after it was submitted");
    if (make_room(job, error))
        return error_status(error);

    const uint64_t *kept = journal_kept(job->client->journal, open->handle);
    job->state_copy = kept && !kept[KEPT_COPY];
    job->follows = kept && kept[KEPT_FRAME] == job->frame && !(job->flags & RING_FIRST_FRAME);
    job->refs[at + 1] = job->refs[at];
    job->refs[at] = (struct memory_ref){.region = open->state};
    job->ref_count++;
    return STATUS_OK;
}

void state_keep(const struct job *job)
{
    const uint64_t kept[KEPT_WORDS] = {[KEPT_COPY] = job->state_copy, [KEPT_FRAME] = job->frame};

    journal_keep(job->client->journal, job->slot, job->pipeline->handle, kept, KEPT_WORDS);
}

enum status state_check_granted(const struct job *job, struct error *error)
{
    struct region *slab = job->pipeline->state;

    if (!slab || slab->moving || !slab->refused)
        return STATUS_OK;
    slab->refused = false;
    *error = slab->error;
    return error_status(error);
}
