/* The supervisor's side of the worker: starts it, talks to it, and replaces it when it dies. */
#ifndef DAEMON_SUPERVISOR_WORKER_LINK_H
#define DAEMON_SUPERVISOR_WORKER_LINK_H

#include "daemon/channel.h"
#include "daemon/counters.h"
#include "daemon/supervisor/ledger.h"
#include "proto/list.h"

#include <uv.h>

struct supervisor;
struct session;

struct worker_link {
    struct supervisor *supervisor; /* NULL until it is started */
    uv_process_t process;
    uv_poll_t poll;
    uv_timer_t timer;
    int pid;     /* 0 while there is no worker */
    int channel; /* -1 while there is none */
    struct ledger ledger;
    bool ready;
    enum backend_choice backend; /* BACKEND_AUTO only until the first worker is ready */
    char device_name[128];
    unsigned driver_version;
    unsigned runtime_version;
    char start_failure[MESSAGE_BYTES];
    unsigned failed_starts; /* in a row */
    bool has_served;
    uint64_t restarts;
    int counters_fd;
    struct counters *counters;
    struct list senders; /* sessions that may have a message to send */
};

enum status worker_link_start(struct worker_link *link, struct supervisor *supervisor,
                              struct error *error);

/* Asks the worker to end, and kills it if it takes too long. */
void worker_link_stop(struct worker_link *link);

/* After the loop has ended. Destroys the sessions that are left. */
void worker_link_destroy(struct worker_link *link);

/* Sends the session's messages, now or when there is room. Never calls back. */
void worker_link_send(struct worker_link *link, struct session *session);

#endif
