/* The daemon's settings: one table, for its flags, its config file and its help. */
#ifndef DAEMON_CONFIG_SETTINGS_H
#define DAEMON_CONFIG_SETTINGS_H

#include "daemon/ipc/channel.h"

#include <limits.h>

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

/* Bytes, or a share of a whole that is not yet known. One of the two is 0. */
struct amount {
    uint64_t bytes;
    double share;
};

struct settings {
    char socket[PATH_MAX]; /* "" for the default */
    enum backend_choice backend;
    uint64_t device;
    struct amount device_memory;
    struct amount user_device_memory;
    uint64_t memory_wait_ms;
    uint64_t time_limit_ms;
    bool shares_are_strict;
    uint64_t drain_ms;
    uint64_t quarantine_faults;
    uint64_t quarantine_ms;
    struct id_list kernel_users;
    struct id_list kernel_groups;
    uint64_t quotas[QUOTA_KINDS];
};

/* What it may be in JSON. */
enum setting_type {
    SETTING_TEXT,
    SETTING_NUMBER,
    SETTING_SIZE,
    SETTING_LIST
};

struct setting {
    const char *name;
    const char *value; /* for the help, as is the next */
    const char *help;
    enum setting_type type;
    bool reloads;
    enum status (*set)(void *field, const char *text, struct error *error);
    size_t offset;
    size_t size;
};

#define SETTING_COUNT 18
extern const struct setting setting_table[SETTING_COUNT];

void settings_default(struct settings *settings);

/* A list is added to, and anything else is replaced. */
enum status setting_apply(const struct setting *setting, struct settings *settings,
                          const char *text, struct error *error);

/* Takes those of `next` that can change while the daemon runs, and logs any other that differs. */
void settings_reload(struct settings *settings, const struct settings *next);

/* Reads sizes such as 4096, 512M, "1.5 GiB" and 80%. Every unit is a power of 1024. */
enum status amount_parse(const char *text, struct amount *amount, struct error *error);

#endif
