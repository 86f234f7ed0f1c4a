/* What one client's faults cost eleven others. */
#ifndef TESTS_BENCH_STALLS_H
#define TESTS_BENCH_STALLS_H

#include "tests/support/daemon.h"

#define STALL_KINDS 3
#define STALL_REPEATS 5
#define STALL_TIME_LIMIT_MS 500U

extern const char *const stall_names[STALL_KINDS];

/* One of the eleven. It notes each right result, for as long as it is to go on. It returns false,
 * having said why, if anything failed or was wrong. */
struct stream;
typedef bool stream_call(struct stream *stream, unsigned index, const void *context);
void stream_note_result(struct stream *stream);
bool stream_goes_on(const struct stream *stream);

/* Frames from a region and from a resident buffer. The context is the daemon's socket. */
stream_call stream_frames;

struct stall_plan {
    stream_call *stream;
    const void *context;
    unsigned kinds; /* the first so many */
    unsigned repeats;
};

/* Runs each kind of fault `repeats` times. A stall is the longest that any of the others went
 * without a result, with no time limit taken off. Returns false, having said why, unless just
 * those jobs failed, and every other result and buffer was right. */
bool stalls_measure(const struct test_daemon *daemon, const struct stall_plan *plan,
                    double stalls_ms[STALL_KINDS][STALL_REPEATS]);

#endif
