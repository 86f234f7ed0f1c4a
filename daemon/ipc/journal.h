/* One ring's progress, in a memfd that the supervisor holds and no client maps.
 *
 * A word for each slot says whether its job is taken or done. Storing "done" commits the job: a
 * new worker runs again every job that is taken, and announces every one that is done. The stores
 * are releases, so a worker killed between any two leaves a journal that reads correctly.
 */
#ifndef DAEMON_IPC_JOURNAL_H
#define DAEMON_IPC_JOURNAL_H

#include "daemon/ipc/handles.h"
#include "proto/bounds.h"
#include "proto/ring.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A word is a queue position, above what the supervisor has learnt of the job, above a state. */
#define JOURNAL_STATE_MASK 3U
#define JOURNAL_TAKEN 1U
#define JOURNAL_DONE 2U
#define JOURNAL_STARTED 4U /* it may have written part of its output */
#define JOURNAL_SUSPECT 8U /* it may have ended a worker, and so runs alone */
#define JOURNAL_KILL 16U   /* one more worker that was killed from outside while it ran */
#define JOURNAL_KILLS_MASK 0xF0U
#define JOURNAL_MARKS_MASK 0xFCU
#define JOURNAL_POSITION_SHIFT 8

#define JOURNAL_KEPT_WORDS 512U

/* What a pipeline keeps from one job to the next: the record of an item that comes in pieces, or
 * which of its states counts. There are two copies. A job writes the older, which counts from the
 * moment that job commits. */
struct journal_state {
    _Atomic uint64_t writer; /* its position plus 1, above its slot; 0 while it is being written */
    uint64_t pipeline;       /* its handle, or 0 if no item is open */
    uint64_t partial[JOURNAL_KEPT_WORDS];
};

/* For a pipeline with state, the first kept word is the size of the slab that holds the state. */
#define JOURNAL_STATE_SLAB_SIZE 0

/* The buffers that a job may have begun to write. They are lost if the job then fails. */
struct journal_writes {
    _Atomic uint64_t writer;                /* the job's position plus 1; stored last */
    uint64_t buffers[KERNEL_ARGUMENTS_MAX]; /* handles, ending with 0 unless it is full */
};

/* Zero is an empty journal. Only the pages in use take memory. */
struct journal {
    _Atomic uint64_t taken;     /* submissions read */
    _Atomic uint64_t completed; /* completions written */
    _Atomic uint64_t slots[RING_SLOTS];
    struct journal_state states[HANDLES_MAX][2];
    struct journal_writes writes[RING_SLOTS];
    _Atomic uint64_t lost[HANDLES_MAX]; /* the handles of lost buffers, each at its own index */
};

struct journal_job {
    uint64_t position;
    uint32_t slot;
    uint32_t marks;
};

static inline uint64_t journal_read(const _Atomic uint64_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

static inline bool journal_is_taken(const struct journal *journal, uint32_t slot)
{
    return (journal_read(&journal->slots[slot]) & JOURNAL_STATE_MASK) == JOURNAL_TAKEN;
}

/* These three are for a job that is taken. */
static inline uint64_t journal_position(const struct journal *journal, uint32_t slot)
{
    return journal_read(&journal->slots[slot]) >> JOURNAL_POSITION_SHIFT;
}

static inline unsigned journal_marks(const struct journal *journal, uint32_t slot)
{
    return journal_read(&journal->slots[slot]) & JOURNAL_MARKS_MASK;
}

static inline void journal_set_marks(struct journal *journal, uint32_t slot, unsigned marks)
{
    atomic_store(&journal->slots[slot],
                 journal_position(journal, slot) << JOURNAL_POSITION_SHIFT | marks | JOURNAL_TAKEN);
}

static inline void journal_record(struct journal *journal, _Atomic uint64_t *count, uint32_t slot,
                                  unsigned state)
{
    uint64_t position = journal_read(count);

    atomic_store_explicit(&journal->slots[slot], position << JOURNAL_POSITION_SHIFT | state,
                          memory_order_release);
    atomic_store_explicit(count, position + 1, memory_order_release);
}

/* The client writes the ring, so these two check it. A failure means that it is broken. */
static inline enum status journal_count_waiting(const struct journal *journal,
                                                const struct ring *ring, uint64_t *waiting,
                                                struct error *error)
{
    *waiting = ring_queue_tail(&ring->submitted) - journal_read(&journal->taken);
    if (*waiting > ring->slots)
        return failure(error, STATUS_PROTOCOL, "its ring claims %" PRIu64 " new jobs", *waiting);
    return STATUS_OK;
}

static inline enum status journal_check_slot(const struct journal *journal, const struct ring *ring,
                                             uint32_t slot, struct error *error)
{
    if (slot >= ring->slots || journal_is_taken(journal, slot))
        return failure(error, STATUS_PROTOCOL, "its ring names slot %" PRIu32 ", which is not free",
                       slot);
    return STATUS_OK;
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

/* Call this before the job in `slot` starts to write those buffers. */
void journal_note_writes(struct journal *journal, uint32_t slot, const uint64_t *buffers,
                         unsigned count);

/* The word that holds the buffer's handle once the buffer is lost. */
static inline const _Atomic uint64_t *journal_lost_mark(const struct journal *journal,
                                                        uint64_t buffer)
{
    return &journal->lost[buffer % HANDLE_INDEXES % HANDLES_MAX];
}

/* Writes a taken job's failure to the ring, and commits it. Any buffer that the job had begun to
 * write is lost. */
void journal_fail(struct journal *journal, struct ring *ring, uint32_t slot,
                  const struct error *error);

/* Mends the two counts, and lists the unfinished jobs in the order they came. `jobs` has room for
 * every slot. Returns their number. */
uint32_t journal_recover(struct journal *journal, uint32_t slots, struct journal_job *jobs);

#endif
