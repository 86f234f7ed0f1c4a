/* The daemon's command line. */
#ifndef DAEMON_OPTIONS_H
#define DAEMON_OPTIONS_H

#include "daemon/channel.h"

/* Those that the supervisor counts. The worker counts device memory. */
enum quota {
    QUOTA_CONNECTIONS,
    QUOTA_HANDLES,
    QUOTA_PINNED,
    QUOTA_SPILLED,
    QUOTA_BUFFERED,
    QUOTA_KINDS
};

struct id_list {
    uint32_t ids[64];
    unsigned count;
};

struct options {
    const char *socket; /* NULL for the default */
    enum backend_choice backend;
    uint64_t device;
    uint64_t memory_wait_ms;
    struct memory_limits limits; /* the wait is filled in from the above */
    uint64_t time_limit_ms;
    uint64_t quarantine_faults;
    uint64_t quarantine_ms;
    struct id_list kernel_users;
    struct id_list kernel_groups;
    uint64_t quotas[QUOTA_KINDS];
};

/* Returns false if the daemon should end with `exit_code`, having said why. */
bool options_parse(struct options *options, int argc, char **argv, int *exit_code);

/* Reads sizes such as 4096, 512M and "1.5 GiB". Every unit is a power of 1024. */
enum status size_parse(const char *text, uint64_t *bytes, struct error *error);

#endif
