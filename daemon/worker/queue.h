/* Jobs that wait for a lane. Clients take turns, so a deep queue gains nothing. */
#ifndef DAEMON_WORKER_QUEUE_H
#define DAEMON_WORKER_QUEUE_H

#include "daemon/worker/job.h"

/* A turn is this much work, or one job that is more. Small jobs go in runs because a client whose
 * jobs finish together costs one completion, where mixed ones cost one from every batch. */
#define TURN_BYTES (256 * KIB)
#define TURN_JOB_BYTES_MIN (4 * KIB)

/* One client's jobs, oldest first. */
struct queue_line {
    struct list link; /* in the queue while there are jobs */
    struct job *first;
    struct job *last;
};

struct queue {
    struct list lines;
    uint64_t turn_bytes; /* that the first line has had */
};

static inline void queue_push(struct queue *queue, struct queue_line *line, struct job *job)
{
    job->next = NULL;
    if (line->first)
        line->last->next = job;
    else
        line->first = job;
    line->last = job;
    list_append(&queue->lines, &line->link);
}

/* The job whose turn it is, or NULL. */
static inline struct job *queue_peek(const struct queue *queue)
{
    if (list_is_empty(&queue->lines))
        return NULL;
    return container_of(queue->lines.next, struct queue_line, link)->first;
}

/* Undoes a pop. */
static inline void queue_push_front(struct queue *queue, struct queue_line *line, struct job *job)
{
    job->next = line->first;
    line->last = line->first ? line->last : job;
    line->first = job;
    list_remove(&line->link);
    list_append(queue->lines.next, &line->link);
}

/* Ends the first line's turn, and leaves its jobs as they are. */
static inline void queue_rotate(struct queue *queue)
{
    struct list *link = queue->lines.next;

    queue->turn_bytes = 0;
    list_remove(link);
    list_append(&queue->lines, link);
}

/* Removes the job whose turn it is. At the end of its turn, its line goes to the back. */
static inline void queue_pop(struct queue *queue)
{
    struct queue_line *line = container_of(queue->lines.next, struct queue_line, link);

    queue->turn_bytes += max_u64(job_moved_bytes(line->first), TURN_JOB_BYTES_MIN);
    line->first = line->first->next;
    if (line->first && queue->turn_bytes < TURN_BYTES)
        return;
    queue->turn_bytes = 0;
    list_remove(&line->link);
    if (line->first)
        list_append(&queue->lines, &line->link);
}

/* `before` is the job in front of it, or NULL. */
static inline void queue_line_remove(struct queue_line *line, struct job *before, struct job *job)
{
    *(before ? &before->next : &line->first) = job->next;
    if (line->last == job)
        line->last = before;
    if (!line->first)
        list_remove(&line->link);
}

/* Removes a line's oldest job and returns it, or NULL. */
static inline struct job *queue_line_pop(struct queue_line *line)
{
    struct job *job = line->first;

    if (job)
        queue_line_remove(line, NULL, job);
    return job;
}

#endif
