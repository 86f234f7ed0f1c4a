/* The worker's end of one ring: takes jobs from it, and puts completions in it. */
#ifndef DAEMON_WORKER_INTAKE_CLIENT_H
#define DAEMON_WORKER_INTAKE_CLIENT_H

#include "daemon/ipc/journal.h"
#include "daemon/worker/worker.h"

struct client {
    struct worker *worker;
    uint64_t session;
    struct ring ring;
    struct journal *journal;
    int doorbell;
    struct job *jobs; /* by slot */
    struct resource_table resources;
    struct account *account;
    struct client_queue lines[LANE_CLASSES];
    bool running;          /* its ring is being served */
    bool stopped;          /* for good: it is broken, or detaching */
    bool blocked;          /* its next job must follow those that it has */
    bool has_long_entries; /* its last job had more than one span, so the next may too */
    uint32_t last_slot;    /* that it has used */
    uint32_t awaited;      /* what must arrive before it runs: RESUME, and each earlier region */
    uint32_t job_count;    /* queued or on a lane */
    uint32_t frame_count;  /* of those, on pipelines that keep state */
    uint32_t region_count; /* and slabs, with or without a handle, and kernels that are loading */
    uint64_t active_ns;
    struct list awake;
    struct list unpublished;
    struct list detaching;
    uint32_t cancellations; /* as last seen in the ring */
    uint64_t swept_ns;
    uint64_t sweep_ns; /* while it is expiring */
    struct list expiring;
    /* A handle that goes once the jobs submitted before `removal_position` are done with it. */
    uint64_t removal_handle;
    uint64_t removal_position;
    uint32_t removal_slot; /* no job in an earlier slot holds it up */
    struct list removing;
};

/* `fds` are the ring, the journal and the doorbell. Takes the doorbell if it succeeds. */
enum status client_create(struct worker *worker, uint64_t session, uint32_t uid, uint32_t slots,
                          struct wire_fds *fds, struct error *error);

/* It has no jobs or regions left. */
void client_destroy(struct client *client);

/* Starts serving the ring, first with whatever an earlier worker left in it. */
enum status client_resume(struct client *client, struct error *error);

/* Stops serving the ring, and drops the jobs that have not started. */
void client_stop(struct client *client);

/* Returns whether there were jobs. A ring that has long been empty dozes. */
bool client_take(struct client *client);

/* Takes every job that can be taken now. */
void client_take_all(struct client *client);

/* Leaves the ring to its doorbell, unless a job has just come. Returns whether it did. */
bool client_doze(struct client *client);
void client_answer_doorbell(struct client *client);

/* Lets the client see what has been committed. */
void client_publish(struct client *client);

#endif
