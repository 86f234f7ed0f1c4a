#include "tests/bench/crowd.h"

#include "proto/util/clock.h"
#include "proto/util/shm.h"
#include "tests/support/daemon.h"

#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_NS (120 * NS_PER_S)
#define TIMES_MAX (1U << 20)

/* On cache lines of its own. member.py has the same layout. */
struct member {
    alignas(128) _Atomic uint64_t finished;
    atomic_bool ready;
    atomic_bool go;
    atomic_bool stop;
    unsigned index;
};

static_assert(sizeof(struct member) == 128 && offsetof(struct member, ready) == 8, "member.py");

/* What the parent and the members share. */
static struct board {
    struct member members[TRIALS_MAX][CROWD_MAX];
    _Atomic size_t time_count;
    float times_us[TIMES_MAX];
} * board;
static int board_fd = -1;

struct run {
    const struct crowd *crowd;
    const struct trial *trials;
    unsigned trial_count;
    pid_t pids[CROWD_MAX];
    unsigned started;
    _Atomic unsigned threads;
};

unsigned member_index(const struct member *member)
{
    return member->index;
}

bool member_report(struct member *member, uint64_t finished)
{
    /* The first to be ready wait, or they would slow the others' setting up. */
    while (!atomic_load(&member->go) && !atomic_load(&member->stop)) {
        atomic_store(&member->ready, true);
        sleep_ms(1);
    }
    atomic_fetch_add_explicit(&member->finished, finished, memory_order_relaxed);
    return !atomic_load(&member->stop);
}

void member_time(struct member *member, uint64_t ns)
{
    const size_t count = member->index ? TIMES_MAX : atomic_load(&board->time_count);

    if (count < TIMES_MAX) {
        board->times_us[count] = (float)ns / NS_PER_US;
        atomic_store_explicit(&board->time_count, count + 1, memory_order_release);
    }
}

void member_place(const struct member *member, char *text, size_t size)
{
    (void)snprintf(text, size, "%d:%td", board_fd, (const char *)member - (const char *)board);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

struct figure figure_of(double repeats[REPEATS])
{
    qsort(repeats, REPEATS, sizeof *repeats, compare_doubles);
    return (struct figure){repeats[0], repeats[REPEATS / 2], repeats[REPEATS - 1]};
}

/* Returns false once a member has ended, or it is too late. */
static bool pause_briefly(const struct run *run, uint64_t since_ns)
{
    for (unsigned i = 0; i < run->started; i++) {
        siginfo_t ended = {0};

        if (waitid(P_PID, (id_t)run->pids[i], &ended, WEXITED | WNOHANG | WNOWAIT) < 0 ||
            ended.si_pid)
            return false;
    }
    clock_sleep(20 * NS_PER_US);
    return clock_now_ns() - since_ns < PATIENCE_NS;
}

static double tally(const struct run *run, const struct member *members, double each[CROWD_MAX])
{
    double sum = 0;

    for (unsigned i = 0; i < run->crowd->members; i++)
        sum += each[i] = (double)atomic_load(&members[i].finished);
    return sum;
}

/* A window starts and ends as some work finishes, so that long jobs are counted whole. */
static double tally_at_next_finish(const struct run *run, const struct member *members,
                                   double each[CROWD_MAX])
{
    const uint64_t since_ns = clock_now_ns();
    const double before = tally(run, members, each);

    while (tally(run, members, each) == before && pause_briefly(run, since_ns))
        continue;
    return tally(run, members, each);
}

/* Seconds that all cores have spent on anything, or NaN. */
static double busy_seconds(void)
{
    FILE *file = fopen("/proc/stat", "re");
    char line[256] = "";
    char *text = line + strlen("cpu");
    double ticks = file && fgets(line, sizeof line, file) ? 0 : NAN;

    /* The fourth and fifth are idle time. */
    for (int field = 0; field < 7; field++)
        ticks += strtod(text, &text) * (field != 3 && field != 4);
    return file && fclose(file) == 0 ? ticks / (double)sysconf(_SC_CLK_TCK) : NAN;
}

/* `ends` are the counts of times as each window began, and as the last ended. */
static void rank_times(const size_t ends[REPEATS + 1], struct outcome *outcome)
{
    double medians[REPEATS] = {0};
    double highs[REPEATS] = {0};

    for (int i = 0; i < REPEATS; i++) {
        float *times = board->times_us + ends[i];
        const size_t count = ends[i + 1] - ends[i];

        if (count == 0)
            return;
        qsort(times, count, sizeof *times, compare_floats);
        medians[i] = times[count / 2];
        highs[i] = times[count * 99 / 100];
        outcome->worst_us = fmax(outcome->worst_us, times[count - 1]);
    }
    outcome->is_timed = true;
    outcome->median_us = figure_of(medians);
    outcome->p99_us = figure_of(highs);
}

static void sample(const struct run *run, struct member *members, struct outcome *outcome)
{
    double rates[REPEATS];
    double before[CROWD_MAX] = {0};
    size_t ends[REPEATS + 1];

    atomic_store(&board->time_count, 0);
    for (unsigned i = 0; i < run->crowd->members; i++)
        atomic_store(&members[i].go, true);
    sleep_ms(run->crowd->repeat_ms / 2);

    const double first_busy = busy_seconds();
    const double first_total = tally(run, members, before);
    ends[0] = atomic_load(&board->time_count);
    for (int i = 0; i < REPEATS; i++) {
        const double total = tally_at_next_finish(run, members, before);
        const uint64_t start_ns = clock_now_ns();

        sleep_ms(run->crowd->repeat_ms);
        const double finished = tally_at_next_finish(run, members, outcome->work[i]) - total;
        rates[i] = finished * NS_PER_S / (double)(clock_now_ns() - start_ns);
        ends[i + 1] = atomic_load(&board->time_count);
        for (unsigned member = 0; member < run->crowd->members; member++)
            outcome->work[i][member] -= before[member];
    }
    outcome->rate = figure_of(rates);
    outcome->processor_us =
        (busy_seconds() - first_busy) * 1e6 / (tally(run, members, before) - first_total);
    rank_times(ends, outcome);
}

/* Ends the process if a trial fails. */
static void take_part(const struct run *run, unsigned index)
{
    for (unsigned i = 0; i < run->trial_count; i++)
        if (!run->trials[i].load(&board->members[i][index], run->trials[i].context))
            _exit(EXIT_FAILURE);
}

static void *take_part_as_thread(void *argument)
{
    struct run *run = argument;

    take_part(run, atomic_fetch_add(&run->threads, 1));
    return NULL;
}

static _Noreturn void be_member(struct run *run)
{
    const unsigned count = run->crowd->are_threads ? run->crowd->members : 0;
    pthread_t threads[CROWD_MAX];
    bool failed = prctl(PR_SET_PDEATHSIG, SIGKILL) < 0;

    if (count == 0)
        take_part(run, run->started);
    for (unsigned i = 0; i < count && !failed; i++)
        failed = pthread_create(&threads[i], NULL, take_part_as_thread, run);
    for (unsigned i = 0; i < count && !failed; i++)
        failed = pthread_join(threads[i], NULL);
    _exit(failed);
}

static bool run_trials(struct run *run, struct outcome *outcomes)
{
    const unsigned members = run->crowd->members;
    bool ok = true;

    for (unsigned i = 0; i < run->trial_count * members; i++)
        board->members[i / members][i % members].index = i % members;
    while (ok && run->started < (run->crowd->are_threads ? 1 : members)) {
        const pid_t pid = fork();

        if (pid == 0)
            be_member(run);
        ok = pid > 0;
        run->pids[run->started] = pid;
        run->started += ok;
    }
    for (unsigned trial = 0; trial < run->trial_count; trial++) {
        const uint64_t since_ns = clock_now_ns();

        for (unsigned i = 0; i < members; i++)
            while (ok && !atomic_load(&board->members[trial][i].ready))
                ok = pause_briefly(run, since_ns);
        if (ok)
            sample(run, board->members[trial], &outcomes[trial]);
        for (unsigned i = 0; i < members; i++)
            atomic_store(&board->members[trial][i].stop, true);
    }
    for (unsigned i = 0; i < run->started; i++) {
        int status = -1;

        ok &= waitpid(run->pids[i], &status, 0) > 0 && status == 0;
    }
    return ok;
}

bool crowd_measure(const struct crowd *crowd, const struct trial *trials, unsigned count,
                   struct outcome *outcomes)
{
    struct run run = {.crowd = crowd, .trials = trials, .trial_count = count};

    assert(crowd->members <= CROWD_MAX && count <= TRIALS_MAX);
    memset(outcomes, 0, count * sizeof *outcomes);
    board = MAP_FAILED;
    /* Scripts inherit it. */
    board_fd = memfd_create("cubatch-bench", 0);
    if (board_fd >= 0 && ftruncate(board_fd, sizeof *board) == 0)
        board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, board_fd, 0);

    bool ok = board != MAP_FAILED && fflush(NULL) == 0 && run_trials(&run, outcomes);
    ok &= board == MAP_FAILED || munmap(board, sizeof *board) == 0;
    fd_close(&board_fd);
    return ok;
}
