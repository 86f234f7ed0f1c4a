/* A connection that keeps a set of jobs going round. */
#ifndef TESTS_BENCH_CLIENT_H
#define TESTS_BENCH_CLIENT_H

#include "tests/bench/loads.h"

struct client {
    const struct through_cubatch *settings;
    cubatch *gpu;
    cubatch_pipeline *pipeline;
    uint8_t *memory;
    unsigned depth;
    bool counts_mib;    /* of input, and not jobs */
    const char *kernel; /* its source; each record is then four words in the output */
    const struct cubatch_stats *expected; /* by job; NULL if the results are arrays */
    struct cubatch_job jobs[DEPTH_MAX];
};

/* With a region of `job_bytes` for each job, unless that is 0. */
bool client_open(struct client *client, const struct through_cubatch *settings,
                 const char *pipeline, uint64_t job_bytes);

/* Keeps every job in flight until the time is up, or runs each once if `member` is NULL. */
bool client_circulate(struct client *client, struct member *member);

#endif
