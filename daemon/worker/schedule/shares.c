#include "daemon/worker/schedule/shares.h"

#include "proto/bounds.h"

#include <assert.h>
#include <stdlib.h>

enum status shares_reserve(struct shares *shares, uint32_t count, struct error *error)
{
    if (count <= shares->capacity)
        return STATUS_OK;

    // NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers
    struct share **heap = reallocarray(shares->heap, 2 * (size_t)count, sizeof *heap);
    if (!heap)
        return failure_memory(error);
    shares->heap = heap;
    shares->capacity = 2 * count;
    return STATUS_OK;
}

void shares_clear(struct shares *shares)
{
    assert(shares->count == 0);
    free(shares->heap);
}

static bool goes_before(const struct share *a, const struct share *b)
{
    return a->served != b->served ? a->served < b->served : a->ticket < b->ticket;
}

static void put(struct shares *shares, uint32_t heap_index, struct share *share)
{
    shares->heap[heap_index] = share;
    share->heap_index = heap_index;
}

/* Puts a party in the heap's hole at `heap_index`, or as far up or down from it as it belongs. */
static void settle(struct shares *shares, uint32_t heap_index, struct share *share)
{
    struct share **heap = shares->heap;

    for (; heap_index && goes_before(share, heap[(heap_index - 1) / 2]);
         heap_index = (heap_index - 1) / 2)
        put(shares, heap_index, heap[(heap_index - 1) / 2]);
    for (uint32_t child; (child = 2 * heap_index + 1) < shares->count; heap_index = child) {
        child += child + 1 < shares->count && goes_before(heap[child + 1], heap[child]);
        if (!goes_before(heap[child], share))
            break;
        put(shares, heap_index, heap[child]);
    }
    put(shares, heap_index, share);
}

void shares_arrive(struct shares *shares, struct share *share, const struct arrival *arrival,
                   bool is_alone)
{
    /* New parties start behind the clock. If they did not move it, enough of them in a row would
     * keep the old ones waiting for ever. */
    if (share->served == 0)
        shares->clock += arrival->cost / (shares->count + 2);
    /* With nobody waiting, nobody is owed anything for what this one has had. */
    if (is_alone)
        share->served = min_u64(share->served, shares->clock + arrival->debt_max);
    /* One that has had less than all who wait goes before them, also if they too are behind. */
    const uint64_t front = share->served && shares->count
                               ? min_u64(shares->clock, shares->heap[0]->served)
                               : shares->clock;
    share->served = max_u64(share->served, front - min_u64(arrival->credit_max, front));
}

void shares_insert(struct shares *shares, struct share *share)
{
    assert(shares->count < shares->capacity && !share->is_in_heap);
    share->ticket = shares->tickets++;
    share->is_in_heap = true;
    shares->most_served = max_u64(shares->most_served, share->served);
    settle(shares, shares->count++, share);
}

void shares_remove(struct shares *shares, struct share *share)
{
    struct share *last = shares->heap[--shares->count];

    share->is_in_heap = false;
    if (last != share)
        settle(shares, share->heap_index, last);
}

struct share *shares_pop(struct shares *shares)
{
    struct share *share = shares->heap[0];

    shares->clock = max_u64(shares->clock, share->served);
    shares_remove(shares, share);
    return share;
}

void shares_add(struct shares *shares, struct share *share, int64_t amount)
{
    share->served += amount < 0 ? -min_u64((uint64_t)-amount, share->served) : (uint64_t)amount;
    if (share->is_in_heap)
        settle(shares, share->heap_index, share);
}
