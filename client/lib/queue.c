#include "client/lib/queue.h"

#include "client/lib/errors.h"
#include "client/lib/result.h"

#include <string.h>

void queue_init(struct queue *queue)
{
    queue->doorbell = -1;
    for (uint32_t slot = RING_SLOTS; slot > 0; slot--)
        queue->slots.free[queue->slots.free_count++] = slot - 1;
}

void queue_push(struct queue *queue, const struct ring_job *entry, struct slot slot)
{
    const uint32_t index = queue_next_slot(queue);
    struct ring_job *shared = &queue->ring.jobs[index];

    queue->slots.free_count--;
    queue->slots.used[slot.call ? JOB_BLOCKING : JOB_SUBMITTED]++;
    slot.in_flight = true;
    queue->slots.entries[index] = slot;
    /* Only the spans in use are copied, so that a small job touches one cache line. */
    memcpy(shared, entry, offsetof(struct ring_job, spans));
    for (unsigned i = 0; i < ring_job_spans(entry); i++)
        shared->spans[i] = entry->spans[i];
    ring_queue_put(&queue->ring.submitted, queue->submitted++, index);
}

/* Copies out a slot's result, and frees the slot. */
static void take_result(struct queue *queue, uint32_t index, struct cubatch_result *result)
{
    const struct slot *slot = &queue->slots.entries[index];
    struct error error;

    if (slot->lost) {
        (void)error_disconnected(&error);
        result_fail(result, slot->tag, &error);
    } else {
        result_decode(result, &queue->ring, index, slot->tag, slot->gives_record);
    }
    queue->slots.used[slot->call ? JOB_BLOCKING : JOB_SUBMITTED]--;
    queue->slots.free[queue->slots.free_count++] = index;
}

static inline void finish(struct queue *queue, const struct waiter_list *waiters, uint32_t index)
{
    struct slot *slot = &queue->slots.entries[index];

    slot->in_flight = false;
    if (!slot->call) {
        queue->ready.slots[queue->ready.tail++ % SLOTS_OF_A_KIND] = index;
        __builtin_prefetch(&queue->ring.results[index]);
        return;
    }
    take_result(queue, index, slot->result);
    if (--slot->call->unfinished == 0)
        waiters_wake(waiters, slot->call);
}

bool queue_take_completions(struct queue *queue, const struct waiter_list *waiters)
{
    const uint64_t tail = ring_queue_tail(&queue->ring.completed);
    const uint64_t ready_tail = queue->ready.tail;
    const bool was_full = queue_is_full(queue, JOB_BLOCKING);

    for (; queue->completed != tail; queue->completed++) {
        uint32_t index = ring_queue_get(&queue->ring.completed, queue->completed);

        if (index >= RING_SLOTS || !queue->slots.entries[index].in_flight)
            return false;
        finish(queue, waiters, index);
    }
    if (queue->ready.tail != ready_tail)
        waiters_wake_wanting(waiters, WANT_RESULT);
    if (was_full && !queue_is_full(queue, JOB_BLOCKING))
        waiters_wake_wanting(waiters, WANT_BLOCKING_SLOT);
    return true;
}

void queue_fail_unfinished(struct queue *queue, const struct waiter_list *waiters)
{
    for (uint32_t index = 0; index < RING_SLOTS; index++) {
        if (queue->slots.entries[index].in_flight) {
            queue->slots.entries[index].lost = true;
            finish(queue, waiters, index);
        }
    }
}

static void release_block(struct queue *queue, struct block *block, bool succeeded)
{
    if (succeeded && block->layout_count)
        memcpy(block->layouts, block->memory.data, block->layout_count * sizeof *block->layouts);
    block_pool_return(&queue->blocks, block);
}

size_t queue_reap(struct queue *queue, struct cubatch_result *results, size_t capacity)
{
    size_t taken = 0;

    for (; taken < capacity && queue_has_result(queue); taken++) {
        const uint32_t index = queue->ready.slots[queue->ready.head++ % SLOTS_OF_A_KIND];
        struct block *block = queue->slots.entries[index].block;

        take_result(queue, index, &results[taken]);
        if (block)
            release_block(queue, block, results[taken].status == STATUS_OK);
    }
    return taken;
}

static bool announce_cancellation(struct queue *queue)
{
    atomic_fetch_add(&queue->ring.header->cancellations, 1);
    return doorbell_ring(queue->doorbell);
}

bool queue_cancel_call(struct queue *queue, const struct waiter *call)
{
    for (uint32_t index = 0; index < RING_SLOTS; index++)
        if (queue->slots.entries[index].in_flight && queue->slots.entries[index].call == call)
            queue->ring.jobs[index].cancelled = 1;
    return announce_cancellation(queue);
}

bool queue_cancel(struct queue *queue, const uint64_t *tag)
{
    for (uint32_t index = 0; index < RING_SLOTS; index++) {
        const struct slot *slot = &queue->slots.entries[index];

        if (slot->in_flight && !slot->call && (!tag || slot->tag == *tag))
            queue->ring.jobs[index].cancelled = 1;
    }
    return announce_cancellation(queue);
}
