#include "daemon/supervisor/recovery/takeover.h"

#include "daemon/supervisor/session/resources.h"

static void publish(struct session *session)
{
    (void)ring_queue_publish(&session->ring.completed, journal_read(&session->journal->completed));
    /* Whatever the flag says: the worker may have died between clearing it and ringing. */
    (void)doorbell_ring(session->doorbell);
}

void takeover_begin(struct session *session)
{
    struct journal_job unfinished[RING_SLOTS];

    journal_recover(session->journal, session->slots, unfinished);
    publish(session);
}

static void fail(struct session *session, uint32_t slot, const struct error *error)
{
    const volatile struct ring_job *entry = &session->ring.jobs[slot];

    /* The item has lost a piece, so none may continue it. */
    if ((entry->flags & RING_PIECE_FLAGS) && !resource_has_state(session, entry->pipeline))
        journal_keep(session->journal, slot, entry->pipeline, NULL, 0);
    journal_fail(session->journal, &session->ring, slot, error);
    counter_add(&session->supervisor->manager.counters->jobs_failed, 1);
}

void takeover_fail(struct session *session, uint32_t slot, const struct error *error)
{
    fail(session, slot, error);
    publish(session);
}

static enum status refuse_jobs(struct session *session, const struct error *refusal,
                               struct error *error)
{
    struct journal *journal = session->journal;
    const uint64_t completed = journal_read(&journal->completed);
    const uint64_t head = journal_read(&journal->taken);
    struct journal_job unfinished[RING_SLOTS];
    uint64_t waiting = 0;

    for (uint32_t i = 0, count = head == completed
                                     ? 0
                                     : journal_recover(journal, session->slots, unfinished);
         i < count; i++)
        fail(session, unfinished[i].slot, refusal);

    enum status status = journal_count_waiting(journal, &session->ring, &waiting, error);
    for (uint64_t i = 0; i < waiting && !status; i++) {
        const uint32_t slot = ring_queue_get(&session->ring.submitted, head + i);

        status = journal_check_slot(journal, &session->ring, slot, error);
        if (!status) {
            journal_take(journal, slot);
            fail(session, slot, refusal);
        }
    }
    if (journal_read(&journal->completed) != completed)
        publish(session);
    return status;
}

void takeover_refuse_all(struct supervisor *supervisor, const struct error *error)
{
    for (uint32_t i = 0; i < supervisor->sessions.capacity; i++) {
        struct session *session = supervisor->sessions.entries[i].object;
        struct error broken;

        if (session && refuse_jobs(session, error, &broken))
            session_on_broken(session, &broken);
        if (session)
            session_refuse_change(session, error);
    }
}
