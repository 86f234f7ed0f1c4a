#include "tests/bench/crowd.h"

#include "proto/clock.h"
#include "proto/shm.h"
#include "tests/support/daemon.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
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

#define READY_TIMEOUT_MS 120000

/* In memory shared with the parent, on cache lines of its own. member.py has the same layout. */
struct member {
    alignas(128) _Atomic uint64_t finished;
    atomic_bool ready;
    atomic_bool go;
    atomic_bool stop;
    unsigned index;
    pid_t pid;
};

static_assert(sizeof(struct member) == 128 && offsetof(struct member, ready) == 8, "member.py");

static int members_fd = -1;

bool load_script(struct member *member, const void *context)
{
    const struct script *script = context;
    const char *python = access(PYTHON, X_OK) == 0 ? PYTHON : "python3";
    char path[PATH_MAX];
    char place[32];

    (void)snprintf(path, sizeof path, "%s/%s", SCRIPTS, script->name);
    (void)snprintf(place, sizeof place, "%d:%u", members_fd, member->index);
    execlp(python, python, "-B", path, place, script->arguments[0], script->arguments[1],
           script->arguments[2], (char *)NULL);
    perror(python);
    return false;
}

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

static bool wait_until_ready(const struct member *member)
{
    for (int waited = 0; waited < READY_TIMEOUT_MS; waited += 5) {
        siginfo_t ended = {0};

        if (atomic_load(&member->ready))
            return true;
        if (waitid(P_PID, (id_t)member->pid, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 ||
            ended.si_pid)
            return false;
        sleep_ms(5);
    }
    return false;
}

static double total(const struct member *members, unsigned count)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < count; i++)
        sum += atomic_load(&members[i].finished);
    return (double)sum;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A window starts and ends as some work finishes, so that long jobs are counted whole. */
static double total_at_next_finish(const struct member *members, unsigned count)
{
    const uint64_t until_ns = clock_now_ns() + 20 * NS_PER_S;
    const struct timespec pause = clock_timespec(20 * NS_PER_US);
    const double before = total(members, count);

    while (total(members, count) == before && clock_now_ns() < until_ns)
        (void)nanosleep(&pause, NULL);
    return total(members, count);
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

static struct rate sample(struct member *members, unsigned count, unsigned repeat_ms)
{
    double rates[REPEATS];

    for (unsigned i = 0; i < count; i++)
        atomic_store(&members[i].go, true);
    sleep_ms(repeat_ms / 2);

    const double first_busy = busy_seconds();
    const double first_total = total(members, count);
    for (int i = 0; i < REPEATS; i++) {
        const double before = total_at_next_finish(members, count);
        const uint64_t start_ns = clock_now_ns();

        sleep_ms(repeat_ms);
        const double finished = total_at_next_finish(members, count) - before;
        rates[i] = finished * NS_PER_S / (double)(clock_now_ns() - start_ns);
    }
    qsort(rates, REPEATS, sizeof rates[0], compare_doubles);
    return (struct rate){rates[0], rates[REPEATS / 2], rates[REPEATS - 1],
                         (busy_seconds() - first_busy) * 1e6 /
                             (total(members, count) - first_total)};
}

static bool run(struct member *members, unsigned count, unsigned repeat_ms, load_call *load,
                const void *context, struct rate *rate)
{
    unsigned started = 0;

    for (; started < count && started < CROWD_MAX; started++) {
        members[started].index = started;

        pid_t pid = fork();
        if (pid == 0)
            _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || !load(&members[started], context));
        if (pid < 0)
            break;
        members[started].pid = pid;
    }

    bool ok = started == count;
    for (unsigned i = 0; i < started && ok; i++)
        ok = wait_until_ready(&members[i]);
    if (ok)
        *rate = sample(members, count, repeat_ms);
    for (unsigned i = 0; i < started; i++)
        atomic_store(&members[i].stop, true);
    for (unsigned i = 0; i < started; i++) {
        int status = -1;

        ok &= waitpid(members[i].pid, &status, 0) > 0 && status == 0;
    }
    return ok;
}

bool crowd_measure(unsigned count, unsigned repeat_ms, load_call *load, const void *context,
                   struct rate *rate)
{
    const size_t size = CROWD_MAX * sizeof(struct member);
    struct member *members = MAP_FAILED;

    /* Scripts inherit it. */
    members_fd = memfd_create("cubatch-bench", 0);
    if (members_fd >= 0 && ftruncate(members_fd, (off_t)size) == 0)
        members = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, members_fd, 0);

    bool ok = members != MAP_FAILED && fflush(NULL) == 0 &&
              run(members, count, repeat_ms, load, context, rate);
    ok &= members == MAP_FAILED || munmap(members, size) == 0;
    fd_close(&members_fd);
    return ok;
}
