/* The worker: the process that owns the device. One thread reads rings and schedules batches. */
#ifndef DAEMON_WORKER_WORKER_H
#define DAEMON_WORKER_WORKER_H

#include "daemon/ipc/channel.h"
#include "daemon/ipc/counters.h"
#include "daemon/ipc/handles.h"
#include "daemon/worker/memory/blocking_thread.h"
#include "daemon/worker/schedule/scheduler.h"

struct worker {
    struct backend *backend;
    struct counters *counters;
    struct scheduler scheduler;
    struct blocking_thread blocking;
    struct programs programs;
    int epoll_fd;
    uint64_t now_ns;   /* as of this turn of the loop */
    uint64_t sweep_ns; /* when an expiring client is next due */
    bool stopping;
    struct handle_table clients; /* by session */
    struct list awake;           /* clients whose rings are looked at on every turn */
    struct list unpublished;     /* clients with completions that they cannot see yet */
    struct list expiring;        /* clients with deadlines or cancellations to see to */
    struct list removing;        /* clients that wait to give up a handle */
    struct list detaching;       /* clients that wait for their last jobs and regions */
};

int worker_main(void);

/* For when a call to the device has failed. Ends the worker if the cause is a fault that has
 * ruined the device, so that the failure is not taken for the caller's own. */
void worker_check_device(struct worker *worker);

#endif
