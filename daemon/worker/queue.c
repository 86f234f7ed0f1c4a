#include "daemon/worker/queue.h"

#include "proto/clock.h"

/* A line that was empty may be this many of its turns behind the clock. That lets a client with
 * one job in flight make up for the time between its jobs, and an idle one hoard nothing. */
#define CREDIT_TURNS 2U
/* A job that runs longer than its bytes suggest must not hold the others back. */
#define AWAITED_NS_MAX NS_PER_MS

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
    uint64_t credit = CREDIT_TURNS * max_u64(queue_work_kib(job), TURN_KIB) * job->price;

    /* New lines start behind the clock. If they did not move it, enough of them in a row would keep
     * the old ones waiting for ever. */
    if (line->served == 0)
        queue->clock += queue_work_kib(job) * job->price / (queue->count + 2);
    /* With nobody waiting, nobody is owed anything for what this line has had. */
    if (queue_is_empty(queue))
        line->served = min_u64(line->served, queue->clock + credit);
    if (line == queue->awaited && job->queued_ns < queue->awaited_until_ns) {
        queue->awaited = NULL;
        credit *= 2;
    }
    line->served = max_u64(line->served, queue->clock - min_u64(credit, queue->clock));
    insert(queue, line);
}

void queue_await(struct queue *queue, struct queue_line *line, const struct job *job,
                 uint64_t now_ns)
{
    const uint64_t kib = queue_work_kib(job);

    if (!line->is_prompt || kib < AWAITED_KIB_MIN ||
        (queue->awaited && now_ns < queue->awaited_until_ns &&
         queue->awaited->served < line->served))
        return;
    queue->awaited = line;
    queue->awaited_until_ns = now_ns + AWAITED_NS_MAX;
    queue->awaited_lead = CREDIT_TURNS * kib * job->price;
    queue->awaited_price = job->price;
}

void queue_stop_awaiting(struct queue *queue, const struct queue_line *line, uint64_t after_ns)
{
    if (line != queue->awaited)
        return;
    queue->awaited_until_ns = min_u64(queue->awaited_until_ns, after_ns);
    queue->awaited = after_ns ? queue->awaited : NULL;
}

bool queue_must_wait(struct queue *queue, uint64_t now_ns)
{
    if (now_ns >= queue->awaited_until_ns)
        queue->awaited = NULL;
    return queue->awaited && !queue->current && queue->count &&
           queue->heap[0]->first->price == queue->awaited_price &&
           queue->heap[0]->served > queue->awaited->served + queue->awaited_lead;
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
