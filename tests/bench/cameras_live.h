/* Cameras that send in real time, while one sends garbage, one is killed, and then the worker is.
 */
#ifndef TESTS_BENCH_CAMERAS_LIVE_H
#define TESTS_BENCH_CAMERAS_LIVE_H

#include "tests/bench/camera_client.h"
#include "tests/support/daemon.h"

/* The times from when a packet is due to its frame's results, for the sound cameras. */
struct live_outcome {
    double median_ms; /* These two are of the time before the worker is killed. */
    double p99_ms;
    double stall_ms; /* the longest after that */
};

/* Returns false, having said why, unless every sound camera got every frame. */
bool cameras_run_live(const struct test_daemon *daemon, const struct camera_load *load,
                      struct live_outcome *outcome);

#endif
