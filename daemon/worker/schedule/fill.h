/* Fills an idle lane's batch from its queue, with as much as memory allows. */
#ifndef DAEMON_WORKER_SCHEDULE_FILL_H
#define DAEMON_WORKER_SCHEDULE_FILL_H

#include "daemon/worker/schedule/ready.h"

/* Sets a new job's cost, and moves it out of the light class if one of its items is slow. */
void fill_classify(const struct scheduler *scheduler, struct job *job);

void fill_light(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns);

/* For a heavy lane or a user's. It leaves the batch empty if no job can start now. */
void fill_planned(struct scheduler *scheduler, unsigned index, struct pass *pass);

/* How many items like the job's one, of this user, one batch could take now. */
struct capacity fill_capacity(const struct scheduler *scheduler, const struct account *account,
                              struct job *job);

#endif
