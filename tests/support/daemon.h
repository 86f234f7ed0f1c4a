/* A private daemon, for tests and the benchmark. */
#ifndef TESTS_SUPPORT_DAEMON_H
#define TESTS_SUPPORT_DAEMON_H

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <sys/types.h>

#define EXIT_SKIPPED 77

struct test_daemon {
    pid_t pid;
    char directory[32];
    char socket[64];
};

/* Prints why, and returns true, if `backend` is cuda and there is no GPU or no CUDA in the build.
 * A GPU that is there and does not work is a failure, not a reason to skip. */
bool backend_is_missing(const char *backend);

/* As seen from this program's folder. */
extern const char *test_daemon_program;

/* Starts the daemon and waits for its socket. `options` has spaces between its words, or is NULL.
 * The daemon ends with this thread at the latest. */
bool test_daemon_start(struct test_daemon *daemon, const char *backend, const char *options);

/* Returns whether it ended as the signal should end it: for SIGTERM, cleanly. */
bool test_daemon_stop(struct test_daemon *daemon, int signal_number);

/* Sends one line on a new connection. Returns the reply, or NULL. */
cJSON *test_daemon_ask(const struct test_daemon *daemon, const char *request);

/* A field of the daemon's status, or -1. True is 1. A NULL group is the top level. */
double test_daemon_number(const struct test_daemon *daemon, const char *group, const char *name);

void sleep_ms(unsigned ms);

#endif
