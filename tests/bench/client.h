/* A connection that keeps a set of jobs going round. */
#ifndef TESTS_BENCH_CLIENT_H
#define TESTS_BENCH_CLIENT_H

#include "tests/bench/loads.h"

struct client {
    const struct through_cubatch *settings;
    cubatch *gpu;
    cubatch_pipeline *pipeline; /* If it is NULL, each job names its own. */
    uint8_t *memory;
    unsigned depth;
    bool counts_mib;    /* of input, and not jobs */
    const char *kernel; /* its source; each record is then four words in the output */
    const struct cubatch_stats *expected; /* by job; NULL if the results are arrays */
    /* This may check each result instead. It says what is wrong. */
    bool (*check)(const struct client *client, const struct cubatch_result *result);
    bool (*goes_on)(struct client *client); /* It may be NULL. */
    struct cubatch_job jobs[DEPTH_MAX];
};

/* With a region of `job_bytes` for each job, unless that is 0. */
bool client_open(struct client *client, const struct through_cubatch *settings,
                 const char *pipeline, uint64_t job_bytes);

/* Keeps every job in flight until the time is up. If `member` is NULL, it does that for as long as
 * `goes_on` says, or else runs each job once. */
bool client_circulate(struct client *client, struct member *member);

#endif
