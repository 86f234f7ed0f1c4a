#include "daemon/supervisor/recovery/triage.h"

#include "daemon/log.h"
#include "daemon/supervisor/recovery/takeover.h"
#include "proto/util/clock.h"

#include <string.h>

/* A job that is running each time that workers are killed runs alone after the first number of
 * them, and fails after the second. */
#define KILLS_TO_SUSPECT 4U
#define KILLS_TO_FAIL 8U

struct triage {
    struct supervisor *supervisor;
    const struct death *death;
    bool kernels_ran;
    unsigned suspects;
    /* The first of them. */
    const struct inflight_lane *lane;
    const struct inflight_entry *entry;
    bool same_kernels; /* in all of them */
    bool has_culprit;
    struct error culprit_error;
};

/* NULL if the job had committed. */
static struct session *session_of(const struct triage *triage, const struct inflight_entry *entry)
{
    struct session *session = handle_find(&triage->supervisor->sessions, entry->session);

    return session && entry->slot < session->slots &&
                   journal_is_taken(session->journal, entry->slot)
               ? session
               : NULL;
}

static uint32_t count_of(const struct inflight_lane *lane)
{
    return (uint32_t)min_u64(atomic_load(&lane->count), BATCH_JOBS_MAX);
}

static bool same_job(const struct inflight_entry *a, const struct inflight_entry *b)
{
    return a->session == b->session && a->slot == b->slot;
}

/* Whether an earlier lane lists the same job. Only the first and the last entry of a lane can be
 * part of a job, since the jobs between them are whole. */
static bool is_repeat(const struct inflight_table *inflight, const struct inflight_lane *lane,
                      uint32_t index)
{
    for (const struct inflight_lane *other = inflight->lanes; other < lane; other++)
        if (count_of(other) &&
            (same_job(other->entries, &lane->entries[index]) ||
             same_job(&other->entries[count_of(other) - 1], &lane->entries[index])))
            return true;
    return false;
}

static unsigned count_kills(unsigned marks)
{
    return (marks & JOURNAL_KILLS_MASK) / JOURNAL_KILL;
}

static bool is_suspect(const struct triage *triage, const struct inflight_lane *lane,
                       unsigned marks)
{
    const struct inflight_table *inflight = triage->death->inflight;

    switch (triage->death->kind) {
    case DEATH_KILLED:
        return count_kills(marks) + 1 >= KILLS_TO_SUSPECT;
    case DEATH_CRASH:
        return true;
    case DEATH_OVERDUE:
        return lane == &inflight->lanes[inflight->overdue_lane % LANES_MAX];
    default:
        return atomic_load(&lane->is_users) || !triage->kernels_ran;
    }
}

static void find_suspects(struct triage *triage)
{
    const struct inflight_table *inflight = triage->death->inflight;

    for (const struct inflight_lane *lane = inflight->lanes; lane < inflight->lanes + LANES_MAX;
         lane++)
        triage->kernels_ran |= count_of(lane) && atomic_load(&lane->is_users);
    for (const struct inflight_lane *lane = inflight->lanes; lane < inflight->lanes + LANES_MAX;
         lane++) {
        for (uint32_t i = 0; i < count_of(lane); i++) {
            const struct inflight_entry *entry = &lane->entries[i];
            const struct session *session = session_of(triage, entry);

            if (!session || (triage->entry && same_job(entry, triage->entry)) ||
                !is_suspect(triage, lane, journal_marks(session->journal, entry->slot)))
                continue;
            if (triage->suspects++ == 0) {
                triage->lane = lane;
                triage->entry = entry;
            }
            triage->same_kernels &=
                memcmp(lane->programs, triage->lane->programs, sizeof lane->programs) == 0;
        }
    }
}

static bool blames_kernels(const struct triage *triage)
{
    return triage->suspects && triage->death->kind != DEATH_KILLED &&
           triage->death->kind != DEATH_CRASH && atomic_load(&triage->lane->is_users);
}

static void judge(struct triage *triage)
{
    const struct death *death = triage->death;
    const struct session *session =
        triage->suspects == 1 ? session_of(triage, triage->entry) : NULL;

    if (!session)
        return;
    const unsigned marks = journal_marks(session->journal, triage->entry->slot);
    const struct cached_kernel *kernel =
        triage->lane->programs[1]
            ? NULL
            : kernel_cache_find(&triage->supervisor->kernel_cache, triage->lane->programs[0]);
    const char *subject = kernel ? "kernel " : "the job";
    const char *name = kernel ? kernel->answer->signature.name : "";

    triage->has_culprit = death->kind == DEATH_KILLED
                              ? count_kills(marks) + 1 >= KILLS_TO_FAIL
                              : blames_kernels(triage) || (marks & JOURNAL_SUSPECT);
    if (death->kind == DEATH_KILLED)
        (void)failure(
            &triage->culprit_error, STATUS_FAULT,
            "the worker was killed %u times as it ran the job, perhaps for want of host memory",
            KILLS_TO_FAIL);
    else if (death->kind == DEATH_CRASH)
        (void)failure(&triage->culprit_error, STATUS_FAULT,
                      "the job, run alone, ended the worker, which %s", death->cause);
    else if (death->kind == DEATH_FAULT)
        (void)failure(&triage->culprit_error, STATUS_FAULT, "%s%.64s faulted: %s", subject, name,
                      death->cause);
    else
        (void)failure(&triage->culprit_error, STATUS_TIMEOUT, "%s%.64s %s", subject, name,
                      death->cause);
}

static void mark_lane(const struct triage *triage, const struct inflight_lane *lane)
{
    for (uint32_t i = 0; i < count_of(lane); i++) {
        const struct inflight_entry *entry = &lane->entries[i];
        struct session *session = session_of(triage, entry);

        if (!session)
            continue;
        unsigned marks = journal_marks(session->journal, entry->slot);

        marks |= JOURNAL_STARTED | (is_suspect(triage, lane, marks) ? JOURNAL_SUSPECT : 0);
        if (triage->death->kind == DEATH_KILLED && count_kills(marks) < KILLS_TO_FAIL &&
            !is_repeat(triage->death->inflight, lane, i))
            marks += JOURNAL_KILL;
        journal_set_marks(session->journal, entry->slot, marks);
    }
}

static void fail_jobs(const struct triage *triage)
{
    const struct inflight_table *inflight = triage->death->inflight;
    struct error interrupted;

    (void)failure(&interrupted, STATUS_INTERRUPTED,
                  "the job changes its data in place, and may be part done: %s",
                  triage->supervisor->manager.last_end);
    if (triage->has_culprit) {
        log_line("a job has failed: %s", triage->culprit_error.message);
        takeover_fail(session_of(triage, triage->entry), triage->entry->slot,
                      &triage->culprit_error);
    }
    for (const struct inflight_lane *lane = inflight->lanes; lane < inflight->lanes + LANES_MAX;
         lane++) {
        struct session *session =
            count_of(lane) && lane->in_place ? session_of(triage, lane->entries) : NULL;

        if (session)
            takeover_fail(session, lane->entries[0].slot, &interrupted);
    }
}

bool triage_death(struct supervisor *supervisor, const struct death *death)
{
    struct triage triage = {.supervisor = supervisor, .death = death, .same_kernels = true};
    const struct handle_table *sessions = &supervisor->sessions;

    for (uint32_t i = 0; i < sessions->capacity; i++)
        if (sessions->entries[i].object)
            takeover_begin(sessions->entries[i].object);
    find_suspects(&triage);
    judge(&triage);
    for (unsigned i = 0; i < LANES_MAX; i++)
        mark_lane(&triage, &death->inflight->lanes[i]);
    if (blames_kernels(&triage) && triage.same_kernels)
        kernel_cache_count_fault(&supervisor->kernel_cache, triage.lane->programs, clock_now_ns());
    fail_jobs(&triage);

    /* A crash may be the doing of a change that the worker was making, and so, seldom, a kill. */
    const unsigned blame =
        death->kind == DEATH_CRASH ? CHANGE_BLAME_MAX / 3 : death->kind == DEATH_KILLED;
    bool changing = false;
    for (uint32_t i = 0; i < sessions->capacity; i++)
        if (sessions->entries[i].object)
            changing |= session_start_over(sessions->entries[i].object, blame);
    return triage.suspects > 0 || changing;
}
