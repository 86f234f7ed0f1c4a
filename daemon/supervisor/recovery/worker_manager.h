/* Keeps a worker running. The manager starts the first worker, keeps a spare process waiting, and
 * replaces the worker however it ends.
 *
 * If no worker can start for some time, the daemon is in an outage. Jobs then fail at once, where
 * otherwise they would wait for the next worker.
 */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WORKER_MANAGER_H
#define DAEMON_SUPERVISOR_RECOVERY_WORKER_MANAGER_H

#include "daemon/ipc/counters.h"
#include "daemon/supervisor/recovery/watchdog.h"
#include "daemon/supervisor/recovery/worker_link.h"

/* The next worker. It has loaded the driver, which is slow, but it has no CUDA context yet. */
struct spare {
    struct child *child; /* It is NULL if there is no spare. */
    int channel;
    uv_timer_t timer;
};

struct worker_manager {
    uv_loop_t *loop;
    const struct settings *settings;
    struct lifecycle *lifecycle;
    struct sessions *sessions;
    struct kernel_cache *kernel_cache;
    void (*on_first_ready)(struct worker_manager *manager);

    struct worker_process worker;
    struct spare spare;
    struct worker_link link;
    struct watchdog watchdog;
    struct device_info device;
    int counters_fd;
    struct counters *counters;
    uv_timer_t start_timer; /* It also limits how long a worker may take to stop. */
    uv_timer_t outage_timer;

    bool is_started;
    bool has_served; /* Some worker has been ready. */
    bool in_outage;
    unsigned failed_starts; /* This many starts in a row have failed. */
    uint64_t restarts;
    char last_end[MESSAGE_BYTES]; /* This says why the last worker ended, or is empty. */
};

/* The manager keeps all these pointers. */
void worker_manager_init(struct worker_manager *manager, uv_loop_t *loop,
                         const struct settings *settings, struct lifecycle *lifecycle,
                         struct sessions *sessions, struct kernel_cache *kernel_cache,
                         struct model_cache *models);

/* Starts the first worker. If that worker becomes ready, `on_first_ready` is called. If it does
 * not, the daemon stops. */
enum status worker_manager_start(struct worker_manager *manager,
                                 void (*on_first_ready)(struct worker_manager *manager),
                                 struct error *error);

/* Asks the worker to end, and kills it if it takes too long. */
void worker_manager_stop(struct worker_manager *manager);

/* Call this after the loop has ended. */
void worker_manager_destroy(struct worker_manager *manager);

/* Fails, with the reason, unless there is a worker that can run jobs. */
enum status worker_manager_check_ready(const struct worker_manager *manager, struct error *error);

#endif
