/* The supervisor is the process that has the sockets. It keeps everything that must outlive a
 * worker, and it never starts CUDA.
 *
 * Its folders are layers, and each uses only those before it:
 *
 *   session/   holds what clients own: rings, resources, compiled kernels, models and quotas.
 *   recovery/  keeps a worker running, and deals with the jobs of one that dies.
 *   commands/  answers the requests of the control protocol.
 *   server/    has the sockets and the signals, and puts the parts together here.
 */
#ifndef DAEMON_SUPERVISOR_SERVER_SUPERVISOR_H
#define DAEMON_SUPERVISOR_SERVER_SUPERVISOR_H

#include "daemon/config/options.h"
#include "daemon/supervisor/server/drain.h"
#include "daemon/supervisor/server/listener.h"
#include "daemon/supervisor/server/sampler.h"
#include "daemon/supervisor/server/service.h"

struct supervisor {
    const struct options *options;
    struct settings settings;
    uv_loop_t loop;
    struct users users;
    struct sessions sessions;
    struct kernel_cache kernel_cache;
    struct model_cache model_cache;
    struct model_folder model_folder;
    struct lifecycle lifecycle;
    struct worker_manager manager;
    struct command_context context;
    struct listener listener;
    struct service service;
    struct sampler sampler;
    struct drain drain;
    uv_signal_t signals[3];
    pid_t parent; /* This and its timer are for --stop-with-parent. */
    uv_timer_t parent_timer;
};

/* Runs the daemon until it stops, and returns the exit code. */
int supervisor_main(const struct options *options, const struct settings *settings);

/* Puts the parts together, but opens no socket and starts no worker. The fuzzer starts from here.
 */
enum status supervisor_init(struct supervisor *supervisor, const struct options *options,
                            const struct settings *settings, struct error *error);

#endif
