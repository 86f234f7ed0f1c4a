#include "daemon/supervisor/session/usage_table.h"

#include "daemon/ipc/counters.h"
#include "proto/bounds.h"

#include <stdlib.h>
#include <string.h>

enum status usage_table_init(struct usage_table *table, struct error *error)
{
    *table = (struct usage_table){.rows = calloc(USAGE_ROWS, sizeof *table->rows)};
    return table->rows ? STATUS_OK : failure_memory(error);
}

void usage_table_destroy(struct usage_table *table)
{
    free(table->rows);
}

/* Returns the row of the user who left first, or the shared row if nobody has left. */
static uint32_t find_abandoned(const struct usage_table *table)
{
    uint32_t found = USAGE_SHARED_ROW;
    uint64_t earliest = UINT64_MAX;

    for (uint32_t row = 0; row < USAGE_SHARED_ROW; row++) {
        const uint64_t departure = table->rows[row].departure;

        if (departure && departure < earliest) {
            earliest = departure;
            found = row;
        }
    }
    return found;
}

static void clear_row(struct usage_table *table, struct usage *counters, uint32_t row)
{
    table->forgotten_ns += counter_get(&counters[row].device_ns);
    counter_set(&counters[row].device_ns, 0);
    for (unsigned bucket = 0; bucket < WAIT_BUCKETS; bucket++)
        counter_set(&counters[row].waits[bucket], 0);
    memset(&table->rows[row], 0, sizeof table->rows[row]);
}

uint32_t usage_table_join(struct usage_table *table, struct usage *counters, uint32_t uid)
{
    uint32_t row = 0;

    while (row < min_u64(table->count, USAGE_SHARED_ROW) && table->rows[row].uid != uid)
        row++;
    if (row == USAGE_SHARED_ROW) {
        row = find_abandoned(table);
        if (row != USAGE_SHARED_ROW)
            clear_row(table, counters, row);
    }
    table->count = (uint32_t)max_u64(table->count, row + 1);
    table->rows[row].uid = uid;
    table->rows[row].departure = 0;
    return row;
}

void usage_table_leave(struct usage_table *table, uint32_t row)
{
    table->rows[row].departure = ++table->departures;
}

void usage_table_sample(struct usage_table *table, const struct usage *counters, uint64_t now_ns)
{
    const uint64_t period = now_ns / USAGE_PERIOD_NS;
    const uint64_t begun = min_u64(period - table->period, USAGE_PERIODS);

    table->period = period;
    for (uint32_t i = 0; i < table->count; i++) {
        struct usage_row *row = &table->rows[i];

        for (uint64_t age = 0; age < begun; age++)
            memset(row->recent[(period - age) % USAGE_PERIODS], 0, sizeof row->recent[0]);
        for (unsigned bucket = 0; bucket < WAIT_BUCKETS; bucket++) {
            const uint64_t jobs = counter_get(&counters[i].waits[bucket]);

            row->recent[period % USAGE_PERIODS][bucket] += jobs - row->sampled[bucket];
            row->sampled[bucket] = jobs;
        }
    }
}

/* Returns the top of the first bucket by which `percent` of the jobs had started. */
static uint64_t percentile_us(const uint64_t waits[WAIT_BUCKETS], uint64_t jobs, unsigned percent)
{
    unsigned bucket = 0;

    for (uint64_t started = waits[0]; started * 100 < jobs * percent;)
        started += waits[++bucket];
    return wait_bucket_top_us(bucket);
}

static struct usage_summary summarise(const struct usage_table *table, const struct usage *counters,
                                      uint32_t first, uint32_t end)
{
    struct usage_summary summary = {0};
    uint64_t waits[WAIT_BUCKETS] = {0};

    for (uint32_t row = first; row < end; row++) {
        summary.device_ns += counter_get(&counters[row].device_ns);
        for (unsigned period = 0; period < USAGE_PERIODS; period++)
            for (unsigned bucket = 0; bucket < WAIT_BUCKETS; bucket++)
                waits[bucket] += table->rows[row].recent[period][bucket];
    }
    for (unsigned bucket = 0; bucket < WAIT_BUCKETS; bucket++)
        summary.recent_jobs += waits[bucket];
    summary.wait_p50_us = percentile_us(waits, summary.recent_jobs, 50);
    summary.wait_p99_us = percentile_us(waits, summary.recent_jobs, 99);
    return summary;
}

struct usage_summary usage_table_row(const struct usage_table *table, const struct usage *counters,
                                     uint32_t row)
{
    return summarise(table, counters, row, row + 1);
}

struct usage_summary usage_table_total(const struct usage_table *table,
                                       const struct usage *counters)
{
    struct usage_summary total = summarise(table, counters, 0, table->count);

    total.device_ns += table->forgotten_ns;
    return total;
}
