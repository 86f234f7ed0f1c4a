/* Users' kernels, by content: compiles each once, in a process of its own, and keeps it. */
#ifndef DAEMON_SUPERVISOR_SESSION_KERNEL_CACHE_H
#define DAEMON_SUPERVISOR_SESSION_KERNEL_CACHE_H

#include "daemon/ipc/compile_request.h"
#include "daemon/supervisor/session/child.h"
#include "proto/util/list.h"

struct supervisor;

struct kernel_cache {
    struct supervisor *supervisor;
    struct list entries; /* least recently used first */
    uint64_t serial;
    unsigned compiling;
    uint64_t compilations;
};

struct cached_kernel {
    struct kernel_cache *kernel_cache;
    struct list link;
    uint64_t id;
    uint32_t users;      /* connections' kernels */
    struct list waiters; /* for the compiler */
    struct child *compiler;
    int request_fd; /* until it is compiled */
    void *request_bytes;
    uint64_t request_size;
    int answer_fd;
    struct compiled *answer; /* NULL until it is compiled */
    uint64_t answer_size;
    unsigned faults;
    uint64_t last_fault_ns;
    uint64_t quarantined_until_ns;
};

struct kernel_waiter {
    struct list link; /* initialised by its owner */
    struct cached_kernel *entry;
    /* `entry` is NULL if the answer is a failure. The answer lasts only for the call. */
    void (*done)(struct kernel_waiter *waiter, struct cached_kernel *entry,
                 const struct compiled *answer);
};

/* Takes the recipe's memfd. If this succeeds, `done` is called, perhaps at once. */
enum status kernel_cache_request(struct kernel_cache *kernel_cache, int request_fd, uint64_t size,
                                 struct kernel_waiter *waiter, struct error *error);

/* Ends a wait, if there is one. A compilation that nobody waits for is stopped. */
void kernel_cache_cancel(struct kernel_waiter *waiter);

/* For one who has added to `users`. */
void kernel_cache_release(struct cached_kernel *entry);

/* NULL if there is none. */
struct cached_kernel *kernel_cache_find(const struct kernel_cache *kernel_cache, uint64_t id);

/* Counts a lost worker against each kernel, and quarantines one that has cost too many. */
void kernel_cache_count_fault(struct kernel_cache *kernel_cache,
                              const uint64_t ids[PIPELINE_KERNELS_MAX], uint64_t now_ns);

/* When nothing uses or waits for any. */
void kernel_cache_destroy(struct kernel_cache *kernel_cache);

#endif
