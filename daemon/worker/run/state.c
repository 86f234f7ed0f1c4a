#include "daemon/worker/run/state.h"

#include "daemon/worker/intake/resources.h"

/* The words that the journal keeps. */
enum {
    KEPT_COPY = JOURNAL_STATE_SLAB_SIZE + 1,
    KEPT_FRAME,
    KEPT_WORDS
};

static struct region *slab_of(const struct open_pipeline *open)
{
    return open->larger_state ? open->larger_state : open->state;
}

static enum status make_room(struct job *job, struct error *error)
{
    struct open_pipeline *open = job->pipeline;
    struct client *client = job->client;
    const uint64_t size = round_up(2 * job->state_bytes, SLAB_GRANULE_BYTES);

    if (open->state && open->state->size >= size)
        return STATUS_OK;
    return resources_create_state(client, open, size, error);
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
    job->refs[at] = (struct memory_ref){.region = slab_of(open)};
    job->ref_count++;
    return STATUS_OK;
}

void state_keep(const struct job *job)
{
    const uint64_t kept[KEPT_WORDS] = {[JOURNAL_STATE_SLAB_SIZE] = slab_of(job->pipeline)->size,
                                       [KEPT_COPY] = job->state_copy,
                                       [KEPT_FRAME] = job->frame};

    journal_keep(job->client->journal, job->slot, job->pipeline->handle, kept, KEPT_WORDS);
}

void state_settle(struct open_pipeline *open, bool succeeded)
{
    struct region *unused = succeeded ? open->state : open->larger_state;

    if (!open->larger_state)
        return;
    open->state = succeeded ? open->larger_state : open->state;
    open->larger_state = NULL;
    if (unused)
        region_release(open->blocking, unused);
}

enum status state_check_granted(const struct job *job, struct error *error)
{
    struct region *slab = slab_of(job->pipeline);

    if (!slab || slab->moving || !slab->refused)
        return STATUS_OK;
    slab->refused = false;
    *error = slab->error;
    return error_status(error);
}
