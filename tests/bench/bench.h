/* What the benchmark's cases share: measuring, reporting, and a private daemon. */
#ifndef TESTS_BENCH_BENCH_H
#define TESTS_BENCH_BENCH_H

#include "tests/bench/loads.h"
#include "tests/bench/programs.h"
#include "tests/support/daemon.h"

#include <stdio.h>

#define PROCESSES 12U

struct bench {
    const char *backend;
    bool has_gpu;
    bool quick;
    FILE *table;
    cJSON *figures;
    cJSON *ratios;
    cJSON *limits;
    cJSON *missed; /* their names */
    bool is_strict;
    bool failed;
    struct test_daemon daemon;
};

/* One bound or neither. A ratio goes in `ratios`, and anything else in `limits`. */
struct target {
    double least;
    double most;
};
#define NO_TARGET ((struct target){0, 0})
#define AT_LEAST(value) ((struct target){value, 0})
#define AT_MOST(value) ((struct target){0, value})

void report_ratio(struct bench *bench, const char *name, double ratio, struct target target);
void report_limit(struct bench *bench, const char *name, double value, struct target target);

/* Returns the median. */
double report_figure(struct bench *bench, const char *name, struct figure figure, const char *unit);

/* Says what is skipped unless `has`, which it returns. */
bool bench_has(struct bench *bench, bool has, const char *what);

/* Reports each outcome. A crowd's time is by default the usual one. After a failure it measures
 * nothing, and all figures are 0. */
void bench_run(struct bench *bench, struct crowd crowd, const struct trial *trials, unsigned count,
               struct outcome *outcomes);

/* These return the median rate. The second has a daemon of its own for the one load. */
double bench_measure(struct bench *bench, const char *name, unsigned members, load_call *load,
                     const void *context);
double bench_measure_cubatch(struct bench *bench, const char *name, unsigned members,
                             load_call *load, unsigned depth);

/* A daemon is stopped before its peers run, so that it holds no context meanwhile. */
bool bench_start_daemon(struct bench *bench, const char *options);
void bench_stop_daemon(struct bench *bench);
struct through_cubatch bench_through(const struct bench *bench, unsigned depth);

/* The cases, in cases_*.c. */
typedef void case_call(struct bench *bench);
case_call case_small, case_stacked, case_sync, case_latency, case_crowd, case_memory, case_kernel;
case_call case_ceilings, case_video, case_python, case_motion;
case_call case_crops, case_resident, case_steps, case_ragged, case_stats;
case_call case_isolation, case_costly, case_shares, case_connect, case_idle, case_scale;
case_call case_budget_item, case_budget_ragged, case_budget_video, case_recovery;
case_call case_jpeg_cubatch, case_jpeg_optimized, case_jpeg_decoder, case_jpeg_cuda;
case_call case_classify_cubatch, case_classify_model, case_classify_mps, case_classify_torch;
case_call case_classify_cuda, case_classify_trap;
case_call case_loader_cubatch, case_loader_torch, case_loader_training;
case_call case_cameras_cubatch, case_cameras_decoder, case_cameras_mps, case_cameras_live;

#endif
