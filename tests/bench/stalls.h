/* What one client's faults cost eleven others. */
#ifndef TESTS_BENCH_STALLS_H
#define TESTS_BENCH_STALLS_H

#include "tests/support/daemon.h"

#define STALL_KINDS 3
#define STALL_REPEATS 5
#define STALL_TIME_LIMIT_MS 500U

extern const char *const stall_names[STALL_KINDS];

/* Runs each kind of fault `repeats` times. A stall is the longest that any of the others went
 * without a result, with no time limit taken off. Returns false, having said why, unless just
 * those jobs failed, and every other result and buffer was right. */
bool stalls_measure(const struct test_daemon *daemon, unsigned repeats,
                    double stalls_ms[STALL_KINDS][STALL_REPEATS]);

#endif
