/* The supervisor: the process with the sockets. It holds the truth, and never starts CUDA. */
#ifndef DAEMON_SUPERVISOR_SERVER_SUPERVISOR_H
#define DAEMON_SUPERVISOR_SERVER_SUPERVISOR_H

#include "daemon/config/options.h"
#include "daemon/ipc/handles.h"
#include "daemon/supervisor/recovery/worker_link.h"
#include "daemon/supervisor/recovery/worker_manager.h"
#include "daemon/supervisor/server/drain.h"
#include "daemon/supervisor/server/listener.h"
#include "daemon/supervisor/server/service.h"
#include "daemon/supervisor/session/kernel_cache.h"

/* In the order that a new worker is sent them. */
enum resource_kind {
    RESOURCE_REGION,
    RESOURCE_KERNEL,
    RESOURCE_PIPELINE,
    RESOURCE_BUFFER,
    RESOURCE_KINDS
};

struct supervisor {
    const struct options *options;
    struct settings settings;
    uv_loop_t loop;
    uv_signal_t signals[3];
    uv_timer_t parent_timer;
    pid_t parent;
    struct service service;
    struct drain drain;
    struct listener listener;
    struct worker_manager manager;
    struct worker_link link;
    struct kernel_cache kernel_cache;
    struct list connections;
    uint32_t connection_count;
    uint64_t connections_made;
    struct handle_table sessions;
    uint64_t serial; /* of the last handle */
    struct list users;
    uint64_t resource_counts[RESOURCE_KINDS];
    uint64_t resource_bytes[RESOURCE_KINDS];
    uint64_t slab_bytes[SLAB_ON_HOST + 1]; /* by place */
    uint64_t started_ns;
    bool stopping;
    int exit_code;
};

int supervisor_main(const struct options *options, const struct settings *settings);

/* The parts of that which need no socket and no worker. */
enum status supervisor_init(struct supervisor *supervisor, const struct options *options,
                            const struct settings *settings, struct error *error);
void supervisor_destroy(struct supervisor *supervisor);

/* The first worker is ready. */
void supervisor_begin_serving(struct supervisor *supervisor);

/* Closes everything, so that the loop ends. A non-NULL `cause` is logged and makes it a failure. */
void supervisor_stop(struct supervisor *supervisor, const char *cause);

/* For a libuv call's result. */
enum status status_from_uv(int result, const char *what, struct error *error);

#endif
