/* Times a load in several processes at once. The parent never touches CUDA, so it can fork. */
#ifndef TESTS_BENCH_CROWD_H
#define TESTS_BENCH_CROWD_H

#include <stdbool.h>
#include <stdint.h>

#define CROWD_MAX 64
#define REPEATS 3

struct member;

/* Runs in each process: sets up, checks its results, then calls member_report as it works, until
 * that returns false. Returns false, having said why, if anything failed or was wrong. */
typedef bool load_call(struct member *member, const void *context);

/* A load that is a Python script beside this file. Its unused arguments are NULL. */
struct script {
    const char *name;
    const char *arguments[3];
};
load_call load_script;

unsigned member_index(const struct member *member);

/* Counts finished work. The clock starts only when every member has reported. */
bool member_report(struct member *member, uint64_t finished);

/* Work a second, over all members, in each of the repeats. */
struct rate {
    double low;
    double median;
    double high;
    double processor_us; /* of the whole machine, for each unit of work */
};

bool crowd_measure(unsigned members, unsigned repeat_ms, load_call *load, const void *context,
                   struct rate *rate);

#endif
