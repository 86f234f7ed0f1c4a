/* Times loads in several processes at once. The parent never touches CUDA, so it can fork. */
#ifndef TESTS_BENCH_CROWD_H
#define TESTS_BENCH_CROWD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CROWD_MAX 64
#define TRIALS_MAX 64
#define REPEATS 3

struct member;

/* Runs in each member: sets up, checks its results, then calls member_report as it works, until
 * that returns false. Returns false, having said why, if anything failed or was wrong. */
typedef bool load_call(struct member *member, const void *context);

/* Of the repeats. */
struct figure {
    double low;
    double median;
    double high;
};

struct figure figure_of(double repeats[REPEATS]);

unsigned member_index(const struct member *member);

/* Counts finished work. The clock starts only when every member has reported. */
bool member_report(struct member *member, uint64_t finished);

/* Keeps how long one piece of work took. Only the first member's times count. */
void member_time(struct member *member, uint64_t ns);

/* For a script: "FD:OFFSET" of the member's shared memory. */
void member_place(const struct member *member, char *text, size_t size);

struct crowd {
    unsigned members;
    bool are_threads; /* of one process */
    unsigned repeat_ms;
};

struct trial {
    const char *name;
    load_call *load;
    const void *context;
};

struct outcome {
    struct figure rate;  /* work a second, over all members */
    double processor_us; /* of the whole machine, for each unit of work */
    bool is_timed;
    struct figure median_us;
    struct figure p99_us;
    double worst_us;
    double work[REPEATS][CROWD_MAX]; /* each member's */
};

/* The same members run the trials one after another, so they start CUDA only once. */
bool crowd_measure(const struct crowd *crowd, const struct trial *trials, unsigned count,
                   struct outcome *outcomes);

#endif
