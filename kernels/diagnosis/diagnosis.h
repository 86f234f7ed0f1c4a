/* Why a GPU cannot be used, and what mends it. `root` is "" outside tests. */
#ifndef KERNELS_DIAGNOSIS_DIAGNOSIS_H
#define KERNELS_DIAGNOSIS_DIAGNOSIS_H

#include "kernels/backend/backend.h"

#include <sys/types.h>

#define FINDINGS_MAX 16

enum outcome {
    OUTCOME_OK,
    OUTCOME_SKIPPED,
    OUTCOME_FAILED
};

struct finding {
    const char *check;
    enum outcome outcome;
    char detail[MESSAGE_BYTES];
    char remedy[MESSAGE_BYTES]; /* a command, for a failure */
};

struct findings {
    struct finding items[FINDINGS_MAX];
    unsigned count;
};

/* Whom the device nodes are for. */
struct identity {
    uid_t uid;
    const char *name;
    const gid_t *groups;
    int group_count;
};

/* `remedy` is NULL unless it has failed. */
void findings_add(struct findings *findings, const char *check, enum outcome outcome,
                  const char *remedy, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* NULL if there is none. */
const struct finding *findings_first_failure(const struct findings *findings);

/* The card, the modules and the device nodes. For a NULL `who`, this process opens the nodes, which
 * also finds what a cgroup or an ACL decides. For any other, their owner and mode are read. */
void diagnose_files(const char *root, const struct identity *who, struct findings *findings);

/* Adds the failure that backend_open_cuda's `error` stands for. */
void diagnose_start_failure(const struct error *error, struct findings *findings);

/* The versions, the build's code, and each kind of memory. */
void diagnose_device(struct backend *backend, struct findings *findings);

#endif
