/* Users' kernels, by content: compiles each once, in a process of its own, and keeps it. */
#ifndef DAEMON_SUPERVISOR_SESSION_KERNEL_CACHE_H
#define DAEMON_SUPERVISOR_SESSION_KERNEL_CACHE_H

#include "daemon/ipc/compile_request.h"
#include "daemon/supervisor/session/child.h"
#include "proto/util/list.h"

struct supervisor;

struct catalog {
    struct supervisor *supervisor;
    struct list entries; /* least recently used first */
    uint64_t serial;
    unsigned compiling;
    uint64_t compilations;
};

struct catalog_entry {
    struct catalog *catalog;
    struct list link;
    uint64_t id;
    uint32_t users;      /* connections' kernels */
    struct list waiters; /* for the compiler */
    struct child *compiler;
    int recipe_fd; /* until it is compiled */
    void *recipe;
    uint64_t recipe_size;
    int answer_fd;
    struct compiled *answer; /* NULL until it is compiled */
    uint64_t answer_size;
    unsigned faults;
    uint64_t last_fault_ns;
    uint64_t quarantined_until_ns;
};

struct catalog_waiter {
    struct list link; /* initialised by its owner */
    struct catalog_entry *entry;
    /* `entry` is NULL if the answer is a failure. The answer lasts only for the call. */
    void (*done)(struct catalog_waiter *waiter, struct catalog_entry *entry,
                 const struct compiled *answer);
};

/* Takes the recipe's memfd. If this succeeds, `done` is called, perhaps at once. */
enum status catalog_request(struct catalog *catalog, int recipe_fd, uint64_t size,
                            struct catalog_waiter *waiter, struct error *error);

/* Ends a wait, if there is one. A compilation that nobody waits for is stopped. */
void catalog_cancel(struct catalog_waiter *waiter);

/* For one who has added to `users`. */
void catalog_release(struct catalog_entry *entry);

/* NULL if there is none. */
struct catalog_entry *catalog_find(const struct catalog *catalog, uint64_t id);

/* Counts a lost worker against each kernel, and quarantines one that has cost too many. */
void catalog_count_fault(struct catalog *catalog, const uint64_t ids[PIPELINE_KERNELS_MAX],
                         uint64_t now_ns);

/* When nothing uses or waits for any. */
void catalog_destroy(struct catalog *catalog);

#endif
