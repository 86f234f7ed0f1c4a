/* Keeps several of an input's jobs in flight, and delivers their results once each and in order.
 * If the daemon restarts, the undelivered jobs are submitted again from their slots. */
#ifndef CLIENT_CLI_COMMANDS_RUN_WINDOW_H
#define CLIENT_CLI_COMMANDS_RUN_WINDOW_H

#include "client/cli/commands/run_job.h"

/* Start with zeros, apart from `stream`. */
struct window {
    struct stream *stream;
    uint64_t submitted;
    uint64_t collected;
    uint64_t delivered; /* This is ahead of the other two while the input is read a second time. */
    unsigned losses;    /* The connection has been lost this often since the last delivery. */
    bool abandoned;     /* A result has failed, so later ones are not wanted. */
    struct problem stall_problem; /* This says how, if it was while the input stalled. */
    /* The daemon kept something from the earlier jobs, and it is gone. To go on, rewind the input,
     * and open and run the window again. */
    bool has_lost_state;
    /* The daemon does not decode this photo, although nothing is known to be wrong with it. */
    bool is_declined;
    /* A read that stalls may outlast the connection. It then goes on into the region of `old`. */
    bool is_reading;
    struct client old;
};

/* Connects, and makes room for the jobs. This gives the shapes of the stream's outputs. */
bool window_open(struct window *window, struct problem *problem);

/* Runs the input to its end. It leaves no job in flight, whether or not it succeeds. */
bool window_run(struct window *window, struct problem *problem);

#endif
