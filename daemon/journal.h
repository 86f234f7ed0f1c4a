/* One ring's progress, in a memfd that the supervisor holds and no client maps.
 *
 * A word for each slot says whether its job is taken or done. Storing "done" commits the job: a
 * new worker runs again every job that is taken, and announces every one that is done. The stores
 * are releases, so a worker killed between any two leaves a journal that reads correctly.
 */
#ifndef DAEMON_JOURNAL_H
#define DAEMON_JOURNAL_H

#include "kernels/op.h"
#include "proto/bounds.h"
#include "proto/ring.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A word is a queue position, above the count of workers that died with the job, above a state. */
#define JOURNAL_STATE_MASK 3U
#define JOURNAL_TAKEN 1U
#define JOURNAL_DONE 2U
#define JOURNAL_DEATH_SHIFT 2
#define JOURNAL_DEATH_MASK 63U
#define JOURNAL_POSITION_SHIFT 8

/* What a pipeline keeps from one job to the next: the record of an item that comes in pieces.
 * There are two copies. A job writes the older, which counts from the moment that job commits. */
struct journal_state {
    _Atomic uint64_t writer; /* its position plus 1, above its slot; 0 while it is being written */
    uint64_t pipeline;       /* its handle, or 0 if no item is open */
    uint64_t partial[PARTIAL_WORDS_MAX];
};

/* Zero is an empty journal. Only the pages in use take memory. */
struct journal {
    _Atomic uint64_t taken;     /* submissions read */
    _Atomic uint64_t completed; /* completions written */
    _Atomic uint64_t slots[RING_SLOTS];
    struct journal_state states[HANDLES_MAX][2];
};

struct journal_job {
    uint64_t position;
    uint32_t slot;
    uint32_t deaths;
};

static inline uint64_t journal_read(const _Atomic uint64_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

static inline bool journal_is_taken(const struct journal *journal, uint32_t slot)
{
    return (journal_read(&journal->slots[slot]) & JOURNAL_STATE_MASK) == JOURNAL_TAKEN;
}

static inline void journal_record(struct journal *journal, _Atomic uint64_t *count, uint32_t slot,
                                  unsigned state)
{
    uint64_t position = journal_read(count);

    atomic_store_explicit(&journal->slots[slot], position << JOURNAL_POSITION_SHIFT | state,
                          memory_order_release);
    atomic_store_explicit(count, position + 1, memory_order_release);
}

/* For the submission at position `taken`. */
static inline void journal_take(struct journal *journal, uint32_t slot)
{
    journal_record(journal, &journal->taken, slot, JOURNAL_TAKEN);
}

/* For a job whose output and result are written, and whose slot is at position `completed`. */
static inline void journal_commit(struct journal *journal, uint32_t slot)
{
    journal_record(journal, &journal->completed, slot, JOURNAL_DONE);
}

/* The partial record that an open pipeline has kept, or NULL. */
const uint64_t *journal_kept(const struct journal *journal, uint64_t pipeline);

/* For the job in `slot`, before its commit: keeps `words` of a partial record, or none. */
void journal_keep(struct journal *journal, uint32_t slot, uint64_t pipeline,
                  const uint64_t *partial, unsigned words);

/* Mends the two counts, and lists the unfinished jobs in the order they came, each charged with
 * one more death. `jobs` has room for every slot. Returns their number. */
uint32_t journal_recover(struct journal *journal, uint32_t slots, struct journal_job *jobs);

#endif
