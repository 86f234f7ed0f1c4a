/* A connection to the daemon that several threads may use at once. Each job's result goes to the
 * ticket that it was submitted with, whichever thread reaps it. */
#ifndef CLIENT_CLI_COMMANDS_RUN_CONNECTION_H
#define CLIENT_CLI_COMMANDS_RUN_CONNECTION_H

#include "proto/util/list.h"

#include <cubatch.h>
#include <pthread.h>
#include <stdbool.h>

struct connection {
    cubatch *gpu;
    pthread_mutex_t lock; /* This guards the rest, and the tickets that are in flight. */
    struct list sleepers; /* These threads wait while another reaps. */
    bool is_reaping;
};

/* A ticket must stay where it is until connection_wait has returned for it. */
struct ticket {
    bool finished;
    struct cubatch_result result;
};

/* Takes over `gpu`. */
void connection_init(struct connection *connection, cubatch *gpu);
void connection_close(struct connection *connection);

/* Gives the ticket this status, with the library's last error as its message. */
void ticket_fail(struct ticket *ticket, int status);

/* If the job cannot be submitted, the ticket gets that error as its result. */
void connection_submit(struct connection *connection, struct cubatch_job *job,
                       struct ticket *ticket);
void connection_cancel(struct connection *connection, const struct ticket *ticket);
void connection_wait(struct connection *connection, struct ticket *ticket);

#endif
