/* Says which user has each row of the worker's usage counters, and turns the rows' histograms of
 * waits, which only grow, into percentiles for the last minute.
 *
 * A user keeps their row after leaving, until it is needed for someone else. */
#ifndef DAEMON_SUPERVISOR_SESSION_USAGE_TABLE_H
#define DAEMON_SUPERVISOR_SESSION_USAGE_TABLE_H

#include "daemon/ipc/usage.h"
#include "proto/util/clock.h"
#include "proto/util/error.h"

#include <stdbool.h>

/* Users share the last row if each of the others belongs to a user who is still there. */
#define USAGE_SHARED_ROW (USAGE_ROWS - 1)

/* The last minute is the present period and the five before it. */
#define USAGE_PERIOD_NS (10 * NS_PER_S)
#define USAGE_PERIODS 6U

struct usage_row {
    uint32_t uid;
    uint64_t departure; /* It orders the users who have left, and is 0 while the user is there. */
    uint64_t sampled[WAIT_BUCKETS]; /* This is the histogram as the last sample saw it. */
    uint64_t recent[USAGE_PERIODS][WAIT_BUCKETS];
};

struct usage_table {
    struct usage_row *rows;
    uint32_t count; /* The rows before this one have been given out. */
    uint64_t departures;
    uint64_t period;       /* The last sample was in this one. */
    uint64_t forgotten_ns; /* This is the device time of the users who have lost their rows. */
};

struct usage_summary {
    uint64_t device_ns;
    uint64_t recent_jobs; /* The percentiles are of this many jobs, and are 0 if there are none. */
    uint64_t wait_p50_us;
    uint64_t wait_p99_us;
};

enum status usage_table_init(struct usage_table *table, struct error *error);
void usage_table_destroy(struct usage_table *table);

/* In the calls below, `counters` is the array of USAGE_ROWS that the worker writes. */

/* Returns the row for a user who has arrived. It is their earlier one if they still have it. */
uint32_t usage_table_join(struct usage_table *table, struct usage *counters, uint32_t uid);

/* Call this once the worker has none of the user's sessions. */
void usage_table_leave(struct usage_table *table, uint32_t row);

/* Counts the waits since the last sample as those of the present period, and forgets old ones. */
void usage_table_sample(struct usage_table *table, const struct usage *counters, uint64_t now_ns);

/* These two give the waits as of the last sample. The second is for all users together. */
struct usage_summary usage_table_row(const struct usage_table *table, const struct usage *counters,
                                     uint32_t row);
struct usage_summary usage_table_total(const struct usage_table *table,
                                       const struct usage *counters);

#endif
