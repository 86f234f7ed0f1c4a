#include "daemon/worker/schedule/queue.h"

#define PROMPT_CREDITS 4U

enum status queue_reserve(struct queue *queue, uint32_t lines, struct error *error)
{
    if (lines <= queue->capacity)
        return STATUS_OK;

    // NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers
    struct queue_line **heap = reallocarray(queue->heap, 2 * (size_t)lines, sizeof *heap);
    if (!heap)
        return failure_memory(error);
    queue->heap = heap;
    queue->capacity = 2 * lines;
    return STATUS_OK;
}

void queue_clear(struct queue *queue)
{
    assert(queue_is_empty(queue));
    free(queue->heap);
}

static bool goes_before(const struct queue_line *a, const struct queue_line *b)
{
    return a->served != b->served ? a->served < b->served : a->ticket < b->ticket;
}

static void put(struct queue *queue, uint32_t place, struct queue_line *line)
{
    queue->heap[place] = line;
    line->place = place;
}

/* Puts a line in the heap's hole at `place`, or as far up or down from it as it belongs. */
static void settle(struct queue *queue, uint32_t place, struct queue_line *line)
{
    for (; place && goes_before(line, queue->heap[(place - 1) / 2]); place = (place - 1) / 2)
        put(queue, place, queue->heap[(place - 1) / 2]);
    for (uint32_t child; (child = 2 * place + 1) < queue->count; place = child) {
        child +=
            child + 1 < queue->count && goes_before(queue->heap[child + 1], queue->heap[child]);
        if (!goes_before(queue->heap[child], line))
            break;
        put(queue, place, queue->heap[child]);
    }
    put(queue, place, line);
}

static void insert(struct queue *queue, struct queue_line *line)
{
    assert(queue->count < queue->capacity);
    line->ticket = queue->tickets++;
    queue->most_served = max_u64(queue->most_served, line->served);
    settle(queue, queue->count++, line);
}

static void extract(struct queue *queue, const struct queue_line *line)
{
    struct queue_line *last = queue->heap[--queue->count];

    if (last != line)
        settle(queue, line->place, last);
}

void queue_join(struct queue *queue, struct queue_line *line)
{
    const struct job *job = line->first;
    uint64_t credit = queue_credit(queue_work_kib(job), job->price);

    /* New lines start behind the clock. If they did not move it, enough of them in a row would keep
     * the old ones waiting for ever. */
    if (line->served == 0)
        queue->clock += queue_work_kib(job) * job->price / (queue->count + 2);
    /* With nobody waiting, nobody is owed anything for what this line has had. */
    if (queue_is_empty(queue))
        line->served = min_u64(line->served, queue->clock + credit);
    /* It has not been idle, so it is owed what it has missed. */
    if (queue_is_prompt(line, job))
        credit *= PROMPT_CREDITS;
    line->served = max_u64(line->served, queue->clock - min_u64(credit, queue->clock));
    insert(queue, line);
}

void queue_begin_turn(struct queue *queue)
{
    queue->current = queue->heap[0];
    queue->clock = max_u64(queue->clock, queue->current->served);
    extract(queue, queue->current);
}

void queue_end_turn(struct queue *queue)
{
    if (queue->current && queue->current->first)
        insert(queue, queue->current);
    queue->current = NULL;
    queue->turn_kib = 0;
}

void queue_pass_over(struct queue *queue)
{
    queue->current->served = max_u64(queue->current->served, queue->most_served);
    queue_end_turn(queue);
}

void queue_push_front(struct queue *queue, struct queue_line *line, struct job *job)
{
    queue_end_turn(queue);
    if (line->first)
        extract(queue, line);
    job->next = line->first;
    line->last = line->first ? line->last : job;
    line->first = job;
    queue->current = line;
}

void queue_remove(struct queue *queue, struct queue_line *line, struct job *before, struct job *job)
{
    *(before ? &before->next : &line->first) = job->next;
    if (line->last == job)
        line->last = before;
    if (!line->first && line == queue->current)
        queue_end_turn(queue);
    else if (!line->first)
        extract(queue, line);
}
