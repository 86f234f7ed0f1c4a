/* Divides the daemon's limit on descriptors between its clients and its own needs.
 *
 * Everything for which the supervisor keeps a descriptor is charged to a user. The worker has the
 * same limit, and keeps only some of the same descriptors, so it needs no account of its own. */
#ifndef DAEMON_SUPERVISOR_SESSION_DESCRIPTORS_H
#define DAEMON_SUPERVISOR_SESSION_DESCRIPTORS_H

#include "proto/util/error.h"

#include <stdint.h>

/* The reserve has room for this many connections that are over a limit, and may ask for status. */
#define GUESTS_MAX 8U

struct descriptor_budget {
    uint64_t for_clients;
    uint64_t for_idle_kernels; /* These are compiled kernels that no session has loaded. */
    uint64_t for_idle_models;
    const char *setting; /* An operator raises this to get more. */
};

/* Makes the budget from the process's present limit. */
enum status descriptor_budget_init(struct descriptor_budget *budget, struct error *error);

/* Returns how many descriptors a user may have while the other users have `of_others`. That is
 * three quarters of what those leave, so there is room for the next user too. */
static inline uint64_t descriptor_share(const struct descriptor_budget *budget, uint64_t of_others)
{
    return of_others < budget->for_clients ? (budget->for_clients - of_others) * 3 / 4 : 0;
}

#endif
