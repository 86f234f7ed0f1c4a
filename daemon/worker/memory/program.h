/* A user's kernel in the worker. Clients that load the same one share it, and so share launches. */
#ifndef DAEMON_WORKER_MEMORY_PROGRAM_H
#define DAEMON_WORKER_MEMORY_PROGRAM_H

#include "daemon/ipc/channel.h"
#include "daemon/worker/memory/blocking_thread.h"
#include "kernels/compiler/compile.h"

struct programs {
    struct blocking_thread *blocking;
    struct list usable; /* or loading */
    uint32_t count;     /* also of those that have failed, or are being unloaded */
};

struct program {
    struct programs *all;
    struct list link;
    uint64_t id;
    uint32_t users; /* kernels' handles, pipelines, and the load */
    bool loading;
    struct list waiting; /* for the load */
    uint64_t quarantined_until_ns;
    struct compiled *compiled; /* mapped, with the cubin after it */
    uint64_t size;
    /* The helper's, while it has the chore. */
    struct task task;
    struct module module;
    struct error error; /* why its jobs cannot run, if they cannot */
};

/* Finds the message's program, or starts to load it from the descriptor. Adds a user. */
enum status program_get(struct programs *all, const struct message *message,
                        const struct wire_fds *fds, struct program **found, struct error *error);
void program_release(struct program *program);

/* The chore's `run`. */
void program_do_task(struct task *task, struct backend *backend);

/* For one that is back from the helper. Returns false if that was its end. Otherwise it has
 * loaded or failed to, and the caller releases it. */
bool program_collect(struct program *program);

/* Whether a job may use it now. */
enum status program_check(const struct program *program, uint64_t now_ns, struct error *error);

#endif
