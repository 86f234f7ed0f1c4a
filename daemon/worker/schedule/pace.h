/* Holds busy clients to the pace of one whose queue is shallow.
 *
 * A client with one job in flight has none waiting when its turn comes, and so would get only one
 * lane's share of the device. So once its line has emptied, its peers may get only a few turns
 * ahead of it, for as long as it is prompt. Lanes may stand idle meanwhile.
 */
#ifndef DAEMON_WORKER_SCHEDULE_PACE_H
#define DAEMON_WORKER_SCHEDULE_PACE_H

#include "daemon/worker/schedule/queue.h"
#include "kernels/backend/backend.h"

/* One queue's. It starts as zeros but for the first two. */
struct pace {
    const struct backend *backend;
    bool is_strict; /* it waits even where the device is then mostly idle */
    /* Of the empty lines that should soon have another job, the one that has been served least. */
    const struct client_queue *awaited;
    uint64_t until_ns;
    uint64_t kib; /* of its last job */
    uint8_t cost_factor;
};

/* For the inline calls below. */
void pace_await(struct pace *pace, const struct queue *queue, const struct client_queue *line,
                const struct job *job, uint64_t now_ns);
bool pace_is_ahead(struct pace *pace, const struct queue *queue, uint64_t now_ns);

static inline bool pace_heeds(const struct pace *pace, const struct job *job)
{
    return (job->uses_device && pace->backend->one_lane_suffices) || pace->is_strict;
}

/* `job` has just left `line` for a batch. */
static inline void pace_started(struct pace *pace, const struct queue *queue,
                                const struct client_queue *line, const struct job *job,
                                uint64_t now_ns)
{
    if (pace_heeds(pace, job) && !line->first)
        pace_await(pace, queue, line, job, now_ns);
}

/* For a job that it heeds. */
static inline void pace_finished(struct pace *pace, struct client_queue *line, uint64_t now_ns)
{
    line->finished_ns = now_ns;
    if (line == pace->awaited)
        pace->until_ns = min_u64(pace->until_ns, now_ns + PROMPT_NS);
}

/* The line has a job again, or is to be freed. */
static inline void pace_release(struct pace *pace, const struct client_queue *line)
{
    if (line == pace->awaited)
        pace->awaited = NULL;
}

/* Whether the next turn must not begin yet. */
static inline bool pace_must_wait(struct pace *pace, const struct queue *queue, uint64_t now_ns)
{
    return pace->awaited && pace_is_ahead(pace, queue, now_ns);
}

#endif
