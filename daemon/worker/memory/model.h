/* A model in the worker. Clients that load equal models share one, and so share its batches. It has
 * a session, and so takes device memory, only from when it is needed until the room is. */
#ifndef DAEMON_WORKER_MEMORY_MODEL_H
#define DAEMON_WORKER_MEMORY_MODEL_H

#include "daemon/ipc/model_info.h"
#include "daemon/worker/memory/model_sizing.h"
#include "proto/util/list.h"

/* Asks that a model's signature be known, or for a trial run. The caller keeps it until `done` has
 * been called, or until it has been removed from its list. */
struct model_request {
    struct list link;
    bool is_trial;
    struct trial_inputs inputs;
    uint64_t waiting_ns;   /* since when it has gone without memory, or 0 */
    uint64_t lacked_bytes; /* Its trial ran out of memory with this much. Or 0. */
    /* `error` is NULL if the model's info now has the answer. The request is in no list by now. */
    void (*done)(struct model_request *request, const struct error *error);
};

struct model {
    struct list link; /* in `models`, with the least recently used first */
    uint64_t id;
    uint32_t users; /* one for each handle and pipeline */
    const uint8_t *bundle;
    uint64_t size;
    struct model_info *info;
    struct list requests;

    /* Only the scheduler uses the rest. */
    bool is_busy;     /* A lane has it. */
    bool is_at_limit; /* When it last ran out of memory, its allowance was the cause. */
    bool must_unload; /* as soon as it may be */
    struct model_session *session;
    uint64_t held_bytes;
    uint64_t lacked_bytes;  /* Its load ran out of memory with this much. Or 0. */
    uint64_t keep_until_ns; /* It is not unloaded before this, while it has users. */
    uint64_t used_ns;
    uint64_t starved_ns; /* since when it has waited for room, and when it last asked for that */
    uint64_t asked_ns;
    uint64_t skipped_in; /* the last round in which it had no room to load */
    struct model_sizing sizing;
};

struct models {
    struct list all;
    bool have_changed; /* The scheduler should look at them now, or else at this time, if it is not
                          0. */
    uint64_t due_ns;
    uint64_t round; /* counts the times that it has looked */
};

/* Finds the model with that id, or makes it from its two memfds, which stay the caller's. This adds
 * a user, and loads nothing. */
enum status model_get(struct models *models, uint64_t id, int bundle_fd, uint64_t size, int info_fd,
                      struct model **found, struct error *error);

/* After the last user has gone, the scheduler unloads the model and frees it. A user's requests
 * must be done or removed by now. */
void model_release(struct models *models, struct model *model);

/* `done` is called from a later turn of the scheduler, never from this call. */
void model_request(struct models *models, struct model *model, struct model_request *request);

/* Only the scheduler calls this, for a model with no users and no session. */
void model_destroy(struct model *model);

#endif
