#include "daemon/worker/schedule/queue.h"

#define PROMPT_CREDITS 4U

enum status queue_reserve(struct queue *queue, uint32_t clients, struct error *error)
{
    if (clients <= queue->capacity)
        return STATUS_OK;

    // NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers
    struct client_queue **heap = reallocarray(queue->heap, 2 * (size_t)clients, sizeof *heap);
    if (!heap)
        return failure_memory(error);
    queue->heap = heap;
    queue->capacity = 2 * clients;
    return STATUS_OK;
}

void queue_clear(struct queue *queue)
{
    assert(queue_is_empty(queue));
    free(queue->heap);
}

static bool goes_before(const struct client_queue *a, const struct client_queue *b)
{
    return a->served != b->served ? a->served < b->served : a->ticket < b->ticket;
}

static void put(struct queue *queue, uint32_t heap_index, struct client_queue *client)
{
    queue->heap[heap_index] = client;
    client->heap_index = heap_index;
}

/* Puts a client in the heap's hole at `heap_index`, or as far up or down from it as it belongs. */
static void settle(struct queue *queue, uint32_t heap_index, struct client_queue *client)
{
    for (; heap_index && goes_before(client, queue->heap[(heap_index - 1) / 2]);
         heap_index = (heap_index - 1) / 2)
        put(queue, heap_index, queue->heap[(heap_index - 1) / 2]);
    for (uint32_t child; (child = 2 * heap_index + 1) < queue->count; heap_index = child) {
        child +=
            child + 1 < queue->count && goes_before(queue->heap[child + 1], queue->heap[child]);
        if (!goes_before(queue->heap[child], client))
            break;
        put(queue, heap_index, queue->heap[child]);
    }
    put(queue, heap_index, client);
}

static void insert(struct queue *queue, struct client_queue *client)
{
    assert(queue->count < queue->capacity);
    client->ticket = queue->tickets++;
    queue->most_served = max_u64(queue->most_served, client->served);
    settle(queue, queue->count++, client);
}

static void extract(struct queue *queue, const struct client_queue *client)
{
    struct client_queue *last = queue->heap[--queue->count];

    if (last != client)
        settle(queue, client->heap_index, last);
}

void queue_join(struct queue *queue, struct client_queue *client)
{
    const struct job *job = client->first;
    uint64_t credit = queue_credit(job_work_kib(job), job->cost_factor);

    /* New clients start behind the clock. If they did not move it, enough of them in a row would
     * keep the old ones waiting for ever. */
    if (client->served == 0)
        queue->clock += job_work_kib(job) * job->cost_factor / (queue->count + 2);
    /* With nobody waiting, nobody is owed anything for what this client has had. */
    if (queue_is_empty(queue))
        client->served = min_u64(client->served, queue->clock + credit);
    /* A prompt client has not been idle, so it is owed what it has missed. */
    if (queue_is_prompt(client, job))
        credit *= PROMPT_CREDITS;
    client->served = max_u64(client->served, queue->clock - min_u64(credit, queue->clock));
    insert(queue, client);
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

void queue_push_front(struct queue *queue, struct client_queue *client, struct job *job)
{
    queue_end_turn(queue);
    if (client->first)
        extract(queue, client);
    job->next = client->first;
    client->last = client->first ? client->last : job;
    client->first = job;
    queue->current = client;
}

void queue_remove(struct queue *queue, struct client_queue *client, struct job *before,
                  struct job *job)
{
    *(before ? &before->next : &client->first) = job->next;
    if (client->last == job)
        client->last = before;
    if (!client->first && client == queue->current)
        queue_end_turn(queue);
    else if (!client->first)
        extract(queue, client);
}
