/* Fills an idle lane's batch from its queue, with as much as memory allows. */
#ifndef DAEMON_WORKER_SCHEDULE_FILL_H
#define DAEMON_WORKER_SCHEDULE_FILL_H

#include "daemon/worker/schedule/scheduler.h"

/* One pass over the lanes. */
struct pass {
    uint64_t now_ns;
    bool progress;
    bool memory_is_promised; /* to a job that will soon have it, and that none may overtake */
};

void fill_light(struct scheduler *scheduler, struct batch *batch, uint64_t now_ns);

/* For a heavy lane or a user's. Leaves the batch empty if no job can start now. */
void fill_planned(struct scheduler *scheduler, unsigned index, struct pass *pass);

#endif
