/* Keeps a worker running: starts it, holds a spare, and replaces it however it ends. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WORKER_MANAGER_H
#define DAEMON_SUPERVISOR_RECOVERY_WORKER_MANAGER_H

#include "daemon/ipc/channel.h"
#include "daemon/ipc/counters.h"
#include "daemon/supervisor/recovery/watchdog.h"
#include "daemon/supervisor/session/child.h"

struct supervisor;

/* What the last worker that was ready said of itself. */
struct device {
    enum backend_choice backend; /* BACKEND_AUTO only until the first */
    char name[128];
    unsigned architecture;
    unsigned driver_version;
    unsigned runtime_version;
};

struct keeper {
    struct supervisor *supervisor; /* NULL until it is started */
    struct child *worker;
    struct child *spare; /* has started the driver, and has no context */
    int spare_channel;
    uv_timer_t start_timer;
    uv_timer_t spare_timer;
    uv_timer_t outage_timer;
    struct watchdog watchdog;
    struct device device;
    int counters_fd;
    struct counters *counters;
    uint64_t restarts;
    bool has_served;
    /* Of the present worker. */
    uint64_t started_ns;
    bool was_ready;
    bool condemned;
    char start_failure[MESSAGE_BYTES];
    /* In an outage, jobs fail and do not wait. */
    unsigned failed_starts; /* in a row */
    bool in_outage;
    char last_end[MESSAGE_BYTES]; /* why the last worker ended, or "" */
};

enum status keeper_start(struct keeper *keeper, struct supervisor *supervisor, struct error *error);

/* Asks the worker to end, and kills it if it takes too long. */
void keeper_stop(struct keeper *keeper);

/* After the loop has ended. */
void keeper_destroy(struct keeper *keeper);

void keeper_on_ready(struct keeper *keeper, const struct message *ready);
void keeper_kill(struct keeper *keeper, const char *cause);

/* Fails, with the reason, unless there is a worker that runs jobs. */
enum status keeper_check_ready(const struct keeper *keeper, struct error *error);

#endif
