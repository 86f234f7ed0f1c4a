#include "daemon/supervisor/session/pipeline_state.h"

#include "proto/util/shm.h"

/* Frees one of the two slabs. If the other one remains, it becomes the first. */
static void drop(struct pipeline_state *state, struct slabs *slabs, struct slab **slab)
{
    slab_release(slabs, *slab);
    *slab = NULL;
    if (!state->slab)
        *state = (struct pipeline_state){.slab = state->second};
}

/* One of the two slabs will soon be dropped, so QUOTA_SPILLED does not need room for both. */
static struct slab *create(const struct pipeline_state *state, struct slabs *slabs, uint64_t size,
                           struct error *error)
{
    const uint64_t credit = state->slab ? state->slab->size : 0;

    user_refund(slabs->user, QUOTA_SPILLED, credit);
    struct slab *slab = slab_create(slabs, size, error);
    slabs->user->used[QUOTA_SPILLED] += credit;
    if (!slab && error->status != STATUS_NO_MEMORY) {
        user_log(slabs->user, "refusing state for a pipeline", error->message);
        (void)failure(error, STATUS_QUOTA, "there is no room for the pipeline's state: %s",
                      error->message);
    }
    return slab;
}

enum status pipeline_state_record_move(struct pipeline_state *state, struct slabs *slabs,
                                       const struct slab_info *moved, int fd, struct error *error)
{
    struct slab **slab =
        !state->slab || state->slab->size == moved->size ? &state->slab : &state->second;

    if (*slab && (*slab)->size != moved->size) {
        fd_close(&fd);
        return failure(error, STATUS_BAD_HANDLE, "the slab has been freed");
    }
    if (moved->residency == SLAB_UNUSED) {
        drop(state, slabs, slab);
        return STATUS_OK;
    }
    if (!*slab && !(*slab = create(state, slabs, moved->size, error))) {
        fd_close(&fd);
        return error_status(error);
    }
    slab_record_move(slabs, *slab, moved->residency, fd);
    return STATUS_OK;
}

void pipeline_state_keep_only(struct pipeline_state *state, struct slabs *slabs, uint64_t size)
{
    if (state->second && state->second->size != size)
        drop(state, slabs, &state->second);
    if (state->slab && state->slab->size != size)
        drop(state, slabs, &state->slab);
}
