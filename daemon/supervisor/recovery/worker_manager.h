/* Keeps a worker running: starts it, holds a spare, and replaces it however it ends. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WORKER_MANAGER_H
#define DAEMON_SUPERVISOR_RECOVERY_WORKER_MANAGER_H

#include "daemon/ipc/channel.h"
#include "daemon/ipc/counters.h"
#include "daemon/supervisor/recovery/watchdog.h"
#include "daemon/supervisor/session/child.h"

struct supervisor;

struct worker_manager {
    struct supervisor *supervisor; /* NULL until it is started */
    struct child *worker;
    struct child *spare; /* has started the driver, and has no context */
    int spare_channel;
    uv_timer_t start_timer;
    uv_timer_t spare_timer;
    uv_timer_t outage_timer;
    struct watchdog watchdog;
    struct device_info device;
    int counters_fd;
    struct counters *counters;
    uint64_t restarts;
    bool has_served;
    /* Of the present worker. */
    uint64_t started_ns;
    bool was_ready;
    bool being_killed;
    char start_failure[MESSAGE_BYTES];
    /* In an outage, jobs fail and do not wait. */
    unsigned failed_starts; /* in a row */
    bool in_outage;
    char last_end[MESSAGE_BYTES]; /* why the last worker ended, or "" */
};

enum status worker_manager_start(struct worker_manager *manager, struct supervisor *supervisor,
                                 struct error *error);

/* Asks the worker to end, and kills it if it takes too long. */
void worker_manager_stop(struct worker_manager *manager);

/* After the loop has ended. */
void worker_manager_destroy(struct worker_manager *manager);

void worker_manager_on_ready(struct worker_manager *manager, const struct message *ready);
void worker_manager_kill(struct worker_manager *manager, const char *cause);

/* Fails, with the reason, unless there is a worker that runs jobs. */
enum status worker_manager_check_ready(const struct worker_manager *manager, struct error *error);

#endif
