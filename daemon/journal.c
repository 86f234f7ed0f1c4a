#include "daemon/journal.h"

#include <stdlib.h>

static int compare_positions(const void *a, const void *b)
{
    uint64_t first = ((const struct journal_job *)a)->position;
    uint64_t second = ((const struct journal_job *)b)->position;

    return (first > second) - (first < second);
}

uint32_t journal_recover(struct journal *journal, uint32_t slots, struct journal_job *jobs)
{
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < slots; slot++) {
        uint64_t word = journal_read(&journal->slots[slot]);
        uint64_t position = word >> JOURNAL_POSITION_SHIFT;
        uint32_t deaths = word >> JOURNAL_DEATH_SHIFT & JOURNAL_DEATH_MASK;
        bool taken = (word & JOURNAL_STATE_MASK) == JOURNAL_TAKEN;
        _Atomic uint64_t *recorded = taken ? &journal->taken : &journal->completed;

        /* The worker may have died between a slot's word and its count. */
        if (word && position >= journal_read(recorded))
            atomic_store(recorded, position + 1);
        if (!taken)
            continue;
        if (deaths < JOURNAL_DEATH_MASK)
            atomic_store(&journal->slots[slot], word + (1U << JOURNAL_DEATH_SHIFT));
        jobs[count++] = (struct journal_job){position, slot, deaths + 1};
    }
    qsort(jobs, count, sizeof *jobs, compare_positions);
    return count;
}
