/* Runs jobs that have branches, stacks or parameters, and checks every byte of their memory. The
 * right answer comes from the reference, which runs one chain on one item, a step at a time and
 * with no plan. */
#ifndef TESTS_SUPPORT_TRIAL_H
#define TESTS_SUPPORT_TRIAL_H

#include "tests/support/stage.h"

#include <stdio.h>

#define POISON 0xA5
#define TEXT_BYTES 1024U
#define VALUE_BYTES 48U
#define TRIAL_RESULTS_MAX 8U

#define append(text, ...)                                                                          \
    (void)snprintf((text) + strlen(text), TEXT_BYTES - strlen(text), __VA_ARGS__)

/* Where a job's memory is, and which call runs it. */
enum route {
    ROUTE_SUBMIT,
    ROUTE_REGION,
    ROUTE_ORDINARY,
    ROUTE_BUFFER,
    ROUTES
};

/* A job, with the separate chain that gives each of its results. */
struct trial {
    char text[TEXT_BYTES];
    struct shape in;
    uint32_t stack;
    unsigned result_count;
    char chains[TRIAL_RESULTS_MAX][TEXT_BYTES];
    /* Unless this is NULL, it has each item's value for {p}, which a chain may have once. */
    char (*values)[VALUE_BYTES];
    bool is_padded;
    /* Unless this is 0, it is the job's seed. Only the first chain may then have random steps. */
    uint64_t seed;
};

/* A connection, and memory for every route. */
struct client {
    cubatch *gpu;
    uint8_t *region;
    uint8_t *ordinary;
    cubatch_buffer buffer;
    void (*interfere)(void); /* Unless this is NULL, it is called after each submission. */
};

struct client client_join(const struct test_daemon *daemon);
void client_leave(struct client *client);

/* Makes a trial whose chains all read the job's input. `chains` ends with NULL. */
struct trial trial_of(struct shape in, uint32_t stack, const char *const *chains);
#define TRIAL(in, stack, ...) trial_of(in, stack, (const char *const[]){__VA_ARGS__, NULL})

/* Writes boxes for `crop` that fit a square image of that side. */
void random_boxes(uint64_t *seed, char (*values)[VALUE_BYTES], size_t count, uint32_t side);

/* Returns what a chain makes of one packed item, for free(). */
uint8_t *run_chain(cubatch *gpu, const char *chain, const char *value, const uint8_t *bytes,
                   struct shape *shape, struct reference_memory *memory);

void check_trial(struct client *client, const struct trial *trial, enum route route,
                 uint64_t *seed);

/* Checks the trial on every route, with packed rows and with padded ones. */
void check_every_way(struct client *client, struct trial trial, uint64_t *seed);

#endif
