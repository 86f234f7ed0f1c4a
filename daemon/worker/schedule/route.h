/* Decides which class runs a job's next phase, and puts the job in that class's queue. */
#ifndef DAEMON_WORKER_SCHEDULE_ROUTE_H
#define DAEMON_WORKER_SCHEDULE_ROUTE_H

#include "daemon/worker/schedule/lanes.h"

/* The class of the first engine, from class `first` on, that is worth trying for the job's file. */
enum lane_class route_choose_engine(const struct scheduler *scheduler, const struct job *job,
                                    unsigned first, uint64_t now_ns);

/* The class in which the next item of a job that needs device memory starts. */
enum lane_class route_choose_first_class(const struct scheduler *scheduler, const struct job *job,
                                         uint64_t now_ns);

/* The class for the next phase of a job that holds memory. */
enum lane_class route_choose_class(const struct scheduler *scheduler, const struct job *job,
                                   uint64_t now_ns);

/* Queues a job that is in no queue and in no batch. One that holds memory goes before its client's
 * others, which may be waiting for that memory. */
void route_to(struct scheduler *scheduler, struct job *job, enum lane_class lane_class,
              uint64_t now_ns);

#endif
