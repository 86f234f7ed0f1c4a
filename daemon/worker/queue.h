/* Jobs that wait for a lane. Clients take turns, a job each, so a deep queue gains nothing. */
#ifndef DAEMON_WORKER_QUEUE_H
#define DAEMON_WORKER_QUEUE_H

#include "daemon/worker/job.h"

/* One client's jobs, oldest first. */
struct queue_line {
    struct list link; /* in the queue while there are jobs */
    struct job *first;
    struct job *last;
};

struct queue {
    struct list lines;
};

void queue_push(struct queue *queue, struct queue_line *line, struct job *job);

/* The job whose turn it is, or NULL. */
struct job *queue_peek(const struct queue *queue);

/* Removes that job, and sends its line to the back. */
void queue_pop(struct queue *queue);

/* Removes a line's oldest job and returns it, or NULL. */
struct job *queue_line_pop(struct queue_line *line);

#endif
