/* Finds device memory for a model, and decides which models give theirs up. docs/models.md has the
 * rules. */
#ifndef DAEMON_WORKER_SCHEDULE_MODEL_ROOM_H
#define DAEMON_WORKER_SCHEDULE_MODEL_ROOM_H

#include "daemon/worker/schedule/ready.h"

/* A job or a request that needs a model to load or to run. */
struct model_need {
    struct model *model;
    const struct job *job;  /* NULL for a request */
    uint64_t *lacked_bytes; /* These two are the job's or the request's. */
    uint64_t *waiting_ns;
};

enum room {
    ROOM_LENT,
    ROOM_LATER,
    ROOM_IN_SCRATCH, /* Later too, and only if waiting jobs give up their scratch. */
    ROOM_NEVER,      /* The error says why. */
};

/* Takes one step towards the memory that the need has to have. If that is there, it lends it. */
enum room model_room_find(struct scheduler *scheduler, const struct model_need *need,
                          struct pass *pass, uint64_t *lent_bytes, struct error *error);

/* Marks a model to be unloaded, if other jobs need the room. */
void model_room_serve_jobs(struct scheduler *scheduler, uint64_t now_ns);

#endif
