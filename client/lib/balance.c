#include "client/lib/balance.h"

#include "client/lib/survey.h"
#include "proto/bounds.h"
#include "proto/util/clock.h"

#include <sys/random.h>

/* A client that has lost this many races takes its choice, whatever the load is by then. */
#define RACES_MAX 32U
#define PAUSE_NS_FIRST (100 * NS_PER_US)
#define PAUSE_DOUBLINGS_MAX 9U

/* The clock differs enough between clients if the system has no random bytes yet. */
static uint64_t random_below(uint64_t bound)
{
    uint64_t value = 0;

    if (getrandom(&value, sizeof value, GRND_NONBLOCK) != (ssize_t)sizeof value)
        value = clock_now_ns() / NS_PER_US;
    return value % bound;
}

static uint64_t rank(const struct surveyed_daemon *daemon)
{
    return daemon->is_ready ? daemon->load : LOAD_UNLIMITED;
}

/* Returns NULL if all have failed. Equal daemons have equal chances, so that clients which each
 * stay only briefly spread too. */
static struct surveyed_daemon *find_best(const struct survey *survey)
{
    struct surveyed_daemon *best = NULL;
    uint64_t equals = 0;

    for (size_t i = 0; i < survey->count; i++) {
        struct surveyed_daemon *daemon = &survey->daemons[i];

        if (daemon->failure.status || (best && rank(daemon) > rank(best)))
            continue;
        equals = best && rank(daemon) == rank(best) ? equals + 1 : 1;
        if (random_below(equals) == 0)
            best = daemon;
    }
    return best;
}

/* Returns the load beyond which another daemon would be the better choice. */
static uint64_t find_max_load(const struct survey *survey, const struct surveyed_daemon *best)
{
    uint64_t load = LOAD_UNLIMITED;

    for (size_t i = 0; i < survey->count && best->has_load; i++)
        if (&survey->daemons[i] != best && !survey->daemons[i].failure.status)
            load = min_u64(load, rank(&survey->daemons[i]));
    return load;
}

/* Clients that have raced wait for different times, so that they do not race again. */
static void pause_after(unsigned races)
{
    clock_sleep(random_below(PAUSE_NS_FIRST << min_u64(races, PAUSE_DOUBLINGS_MAX)));
}

static enum status use_best(struct survey *survey, const char *folder, balance_use *use,
                            void *context, struct error *error)
{
    for (unsigned races = 0;;) {
        survey_ask(survey);

        struct surveyed_daemon *best = find_best(survey);
        if (!best)
            return survey_explain(survey, folder, error);

        const uint64_t max_load = races < RACES_MAX ? find_max_load(survey, best) : LOAD_UNLIMITED;
        const enum status status = use(context, best->address.sun_path, max_load, error);
        if (!status)
            return STATUS_OK;
        if (status == STATUS_FULL && max_load != LOAD_UNLIMITED)
            pause_after(races++);
        else
            (void)failure(&best->failure, status, "%s", error->message);
    }
}

enum status balance_choose(const char *folder, balance_use *use, void *context, struct error *error)
{
    struct survey survey;
    enum status status = survey_open(&survey, folder, error);

    if (!status)
        status = use_best(&survey, folder, use, context, error);
    survey_close(&survey);
    return status;
}
