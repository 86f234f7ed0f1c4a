/* One ring's progress, in a memfd that the supervisor holds and no client maps.
 *
 * A word for each slot says whether its job is taken or done. Storing "done" commits the job: a
 * new worker runs again every job that is taken, and announces every one that is done. The stores
 * are releases, so a worker killed between any two leaves a journal that reads correctly.
 */
#ifndef DAEMON_JOURNAL_H
#define DAEMON_JOURNAL_H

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

/* Zero is an empty journal. */
struct journal {
    _Atomic uint64_t taken;     /* submissions read */
    _Atomic uint64_t completed; /* completions written */
    _Atomic uint64_t slots[];
};

struct journal_job {
    uint64_t position;
    uint32_t slot;
    uint32_t deaths;
};

static inline uint64_t journal_bytes(uint32_t slots)
{
    return sizeof(struct journal) + slots * sizeof(uint64_t);
}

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

/* Mends the two counts, and lists the unfinished jobs in the order they came, each charged with
 * one more death. `jobs` has room for every slot. Returns their number. */
uint32_t journal_recover(struct journal *journal, uint32_t slots, struct journal_job *jobs);

#endif
