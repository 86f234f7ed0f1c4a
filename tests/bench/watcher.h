/* Another process, with a context of its own, that sees how far the GPU's free memory falls. */
#ifndef TESTS_BENCH_WATCHER_H
#define TESTS_BENCH_WATCHER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct watcher {
    pid_t pid;
    int socket;
};

/* Returns once it has seen what is free now. */
bool watcher_start(struct watcher *watcher);
bool watcher_stop(struct watcher *watcher, uint64_t *greatest_fall);

#endif
