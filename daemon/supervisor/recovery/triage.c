#include "daemon/supervisor/recovery/triage.h"

#include "daemon/log.h"
#include "daemon/supervisor/recovery/takeover.h"
#include "daemon/supervisor/session/resources.h"
#include "proto/util/clock.h"

#include <string.h>

/* A job that is running each time that workers are killed runs alone after the first number of
 * them, and fails after the second. */
#define KILLS_TO_SUSPECT 4U
#define KILLS_TO_CONVICT 8U

struct inquest {
    struct supervisor *supervisor;
    const struct death *death;
    bool kernels_ran;
    unsigned suspects;
    /* The first of them. */
    const struct docket_lane *lane;
    const struct docket_entry *entry;
    bool same_kernels; /* in all of them */
    bool convicted;
    struct error sentence;
};

/* NULL if the job had committed. */
static struct session *session_of(const struct inquest *inquest, const struct docket_entry *entry)
{
    struct session *session = handle_find(&inquest->supervisor->sessions, entry->session);

    return session && entry->slot < session->slots &&
                   journal_is_taken(session->journal, entry->slot)
               ? session
               : NULL;
}

static uint32_t count_of(const struct docket_lane *lane)
{
    return (uint32_t)min_u64(atomic_load(&lane->count), BATCH_JOBS_MAX);
}

static bool same_job(const struct docket_entry *a, const struct docket_entry *b)
{
    return a->session == b->session && a->slot == b->slot;
}

/* A job that is listed again, for another piece or another buffer, is first on its lane. */
static bool is_repeat(const struct docket *docket, const struct docket_lane *lane, uint32_t index)
{
    if (index)
        return same_job(&lane->entries[index], lane->entries);
    for (const struct docket_lane *other = docket->lanes; other < lane; other++)
        if (count_of(other) && same_job(other->entries, lane->entries))
            return true;
    return false;
}

static unsigned count_kills(unsigned marks)
{
    return (marks & JOURNAL_KILLS_MASK) / JOURNAL_KILL;
}

static bool is_suspect(const struct inquest *inquest, const struct docket_lane *lane,
                       unsigned marks)
{
    const struct docket *docket = inquest->death->docket;

    switch (inquest->death->kind) {
    case DEATH_KILLED:
        return count_kills(marks) + 1 >= KILLS_TO_SUSPECT;
    case DEATH_CRASH:
        return true;
    case DEATH_OVERDUE:
        return lane == &docket->lanes[docket->overdue_lane % LANES_MAX];
    default:
        return atomic_load(&lane->is_users) || !inquest->kernels_ran;
    }
}

static void find_suspects(struct inquest *inquest)
{
    const struct docket *docket = inquest->death->docket;

    for (const struct docket_lane *lane = docket->lanes; lane < docket->lanes + LANES_MAX; lane++)
        inquest->kernels_ran |= count_of(lane) && atomic_load(&lane->is_users);
    for (const struct docket_lane *lane = docket->lanes; lane < docket->lanes + LANES_MAX; lane++) {
        for (uint32_t i = 0; i < count_of(lane); i++) {
            const struct docket_entry *entry = &lane->entries[i];
            const struct session *session = session_of(inquest, entry);

            if (!session || (inquest->entry && same_job(entry, inquest->entry)) ||
                !is_suspect(inquest, lane, journal_marks(session->journal, entry->slot)))
                continue;
            if (inquest->suspects++ == 0) {
                inquest->lane = lane;
                inquest->entry = entry;
            }
            inquest->same_kernels &=
                memcmp(lane->programs, inquest->lane->programs, sizeof lane->programs) == 0;
        }
    }
}

static bool blames_kernels(const struct inquest *inquest)
{
    return inquest->suspects && inquest->death->kind != DEATH_KILLED &&
           inquest->death->kind != DEATH_CRASH && atomic_load(&inquest->lane->is_users);
}

static void judge(struct inquest *inquest)
{
    const struct death *death = inquest->death;
    const struct session *session =
        inquest->suspects == 1 ? session_of(inquest, inquest->entry) : NULL;

    if (!session)
        return;
    const unsigned marks = journal_marks(session->journal, inquest->entry->slot);
    const struct catalog_entry *kernel =
        inquest->lane->programs[1]
            ? NULL
            : catalog_find(&inquest->supervisor->catalog, inquest->lane->programs[0]);
    const char *subject = kernel ? "kernel " : "the job";
    const char *name = kernel ? kernel->answer->signature.name : "";

    inquest->convicted = death->kind == DEATH_KILLED
                             ? count_kills(marks) + 1 >= KILLS_TO_CONVICT
                             : blames_kernels(inquest) || (marks & JOURNAL_SUSPECT);
    if (death->kind == DEATH_KILLED)
        (void)failure(
            &inquest->sentence, STATUS_FAULT,
            "the worker was killed %u times as it ran the job, perhaps for want of host memory",
            KILLS_TO_CONVICT);
    else if (death->kind == DEATH_CRASH)
        (void)failure(&inquest->sentence, STATUS_FAULT,
                      "the job, run alone, ended the worker, which %s", death->cause);
    else if (death->kind == DEATH_FAULT)
        (void)failure(&inquest->sentence, STATUS_FAULT, "%s%.64s faulted: %s", subject, name,
                      death->cause);
    else
        (void)failure(&inquest->sentence, STATUS_TIMEOUT, "%s%.64s %s", subject, name,
                      death->cause);
}

static bool is_convict(const struct inquest *inquest, const struct docket_entry *entry)
{
    return inquest->convicted && same_job(entry, inquest->entry);
}

static void mark_lane(const struct inquest *inquest, const struct docket_lane *lane)
{
    for (uint32_t i = 0; i < count_of(lane); i++) {
        const struct docket_entry *entry = &lane->entries[i];
        struct session *session = session_of(inquest, entry);

        if (!session)
            continue;
        unsigned marks = journal_marks(session->journal, entry->slot);

        asset_doubt_buffer(session, entry->written, entry->slot,
                           lane->in_place || is_convict(inquest, entry));
        marks |= JOURNAL_STARTED | (is_suspect(inquest, lane, marks) ? JOURNAL_SUSPECT : 0);
        if (inquest->death->kind == DEATH_KILLED && count_kills(marks) < KILLS_TO_CONVICT &&
            !is_repeat(inquest->death->docket, lane, i))
            marks += JOURNAL_KILL;
        journal_set_marks(session->journal, entry->slot, marks);
    }
}

static void fail_jobs(const struct inquest *inquest)
{
    const struct docket *docket = inquest->death->docket;
    struct error interrupted;

    (void)failure(&interrupted, STATUS_INTERRUPTED,
                  "the job changes its data in place, and may be part done: %s",
                  inquest->supervisor->keeper.last_end);
    if (inquest->convicted) {
        log_line("a job has failed: %s", inquest->sentence.message);
        stand_in_fail(session_of(inquest, inquest->entry), inquest->entry->slot,
                      &inquest->sentence);
    }
    for (const struct docket_lane *lane = docket->lanes; lane < docket->lanes + LANES_MAX; lane++) {
        struct session *session =
            count_of(lane) && lane->in_place ? session_of(inquest, lane->entries) : NULL;

        if (session)
            stand_in_fail(session, lane->entries[0].slot, &interrupted);
    }
}

bool inquest_hold(struct supervisor *supervisor, const struct death *death)
{
    struct inquest inquest = {.supervisor = supervisor, .death = death, .same_kernels = true};
    const struct handle_table *sessions = &supervisor->sessions;

    for (uint32_t i = 0; i < sessions->capacity; i++)
        if (sessions->entries[i].object)
            stand_in_take_over(sessions->entries[i].object);
    find_suspects(&inquest);
    judge(&inquest);
    for (unsigned i = 0; i < LANES_MAX; i++)
        mark_lane(&inquest, &death->docket->lanes[i]);
    if (blames_kernels(&inquest) && inquest.same_kernels)
        catalog_count_fault(&supervisor->catalog, inquest.lane->programs, clock_now_ns());
    fail_jobs(&inquest);

    /* A crash may be the doing of a change that the worker was making, and so, seldom, a kill. */
    const unsigned blame =
        death->kind == DEATH_CRASH ? CHANGE_BLAME_MAX / 3 : death->kind == DEATH_KILLED;
    bool changing = false;
    for (uint32_t i = 0; i < sessions->capacity; i++)
        if (sessions->entries[i].object)
            changing |= session_start_over(sessions->entries[i].object, blame);
    return inquest.suspects > 0 || changing;
}
