/* The worker's clients. It takes jobs from their rings, and lets them see their completions. */
#ifndef DAEMON_WORKER_INTAKE_CLIENT_H
#define DAEMON_WORKER_INTAKE_CLIENT_H

#include "daemon/worker/intake/job_trial.h"
#include "daemon/worker/run/bind.h"
#include "daemon/worker/schedule/admit.h"
#include "daemon/worker/schedule/scheduler.h"

/* What all clients share. */
struct intake {
    struct scheduler *scheduler;
    struct programs programs;
    struct list kept_models;
    int epoll_fd;    /* An event for a doorbell has its client as its pointer. */
    uint64_t now_ns; /* as of this turn of the worker's loop */
    bool stopping;
    struct handle_table clients; /* by session */
    struct list awake;           /* clients whose rings are read on every turn */
    struct list removing;        /* clients that wait to give up a handle */
    struct list loans;           /* clients that wait to borrow a buffer */
    struct list detaching;       /* clients that wait for their last jobs and regions to go */
};

struct ring_reader {
    bool running;          /* The ring is being served. */
    bool blocked;          /* The next job must wait for those that the client has. */
    bool has_long_entries; /* The last job had more than one span, so the next may too. */
    uint32_t last_slot;
    uint64_t active_ns;
    struct list awake;
};

/* A handle that goes once the jobs that were submitted before `position` are done with it. */
struct removal {
    uint64_t handle;
    uint64_t position;
    uint32_t slot; /* No job in an earlier slot holds it up. */
    struct list link;
};

/* A buffer that is on its way to the device, to be lent. */
struct loan_request {
    struct memory_ref ref;
    struct memory_demand demand;
    uint64_t asked_ns;
    struct list link;
};

struct client {
    struct scheduled_client scheduled;
    struct intake *intake;
    int doorbell;
    bool denies_high_priority;
    struct job *jobs; /* by slot */
    struct resource_table resources;
    struct ring_reader reader;
    struct job_trial trial;
    /* What must arrive before its jobs may run: MESSAGE_RESUME, and each region and kernel that an
     * earlier worker had. */
    uint32_t awaited;
    uint32_t kernels_loading;
    struct removal removal;
    struct loan_request loan;
    struct list detaching;
};

static inline struct ring_end *client_ring(struct client *client)
{
    return &client->scheduled.ring;
}

static inline uint64_t client_session(const struct client *client)
{
    return client->scheduled.ring.owner.session;
}

void intake_init(struct intake *intake, struct scheduler *scheduler, int epoll_fd);

/* Takes jobs from every ring that is awake. Returns whether there were any. */
bool intake_take(struct intake *intake);

/* Lets every client see what has been committed for it. */
void intake_publish(struct intake *intake);

/* Leaves every ring to its doorbell. Returns false if a job has just come. */
bool intake_doze(struct intake *intake);

/* `fds` are the ring, the journal and the doorbell. It takes the doorbell if it succeeds. */
enum status client_create(struct intake *intake, uint64_t session, const struct attach_info *info,
                          struct wire_fds *fds, struct error *error);

/* The client has no jobs or regions left. */
void client_destroy(struct client *client);

/* Starts serving the ring, first with whatever an earlier worker left in it. */
enum status client_resume(struct client *client, struct error *error);

/* Stops serving the ring for good, and drops its jobs, each when its running batches end. */
void client_stop(struct client *client);

/* Stops the client, and asks the supervisor to close its connection. */
void client_break(struct client *client, const struct error *error);

/* Takes the jobs that can be taken now. If very many are waiting, it leaves some, because preparing
 * them all would hold up the other clients. */
void client_catch_up(struct client *client);

/* Has the ring read again, because a job that waited there may be ready. */
void client_wake_ring(struct ring_end *ring);

void client_answer_doorbell(struct client *client);

#endif
