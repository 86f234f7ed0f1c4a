/* Samples the users' waits once in each period while the daemon has work, so that `status` can tell
 * recent waits from old ones. An idle daemon is never woken for this. The sampler looks for new
 * work only when the event loop has woken for some other reason. */
#ifndef DAEMON_SUPERVISOR_SERVER_SAMPLER_H
#define DAEMON_SUPERVISOR_SERVER_SAMPLER_H

#include "daemon/supervisor/commands/caller.h"

struct sampler {
    const struct command_context *context;
    uv_prepare_t before_sleep;
    uv_timer_t timer;  /* It runs for one period from each sample. */
    uint64_t activity; /* This is how many batches and handles there had been at the last sample. */
};

/* Call this once the worker's counters exist. */
enum status sampler_start(struct sampler *sampler, const struct command_context *context,
                          struct error *error);

#endif
