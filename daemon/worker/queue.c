#include "daemon/worker/queue.h"

void queue_push(struct queue *queue, struct queue_line *line, struct job *job)
{
    job->next = NULL;
    if (line->first)
        line->last->next = job;
    else
        line->first = job;
    line->last = job;
    list_append(&queue->lines, &line->link);
}

struct job *queue_peek(const struct queue *queue)
{
    if (list_is_empty(&queue->lines))
        return NULL;
    return container_of(queue->lines.next, struct queue_line, link)->first;
}

void queue_pop(struct queue *queue)
{
    struct queue_line *line = container_of(queue->lines.next, struct queue_line, link);

    list_remove(&line->link);
    line->first = line->first->next;
    if (line->first)
        list_append(&queue->lines, &line->link);
}

struct job *queue_line_pop(struct queue_line *line)
{
    struct job *job = line->first;

    if (job)
        line->first = job->next;
    if (!line->first)
        list_remove(&line->link);
    return job;
}
