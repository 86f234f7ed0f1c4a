/* Finds out why a GPU cannot be used, and suggests a remedy. `root` is "" outside tests. */
#ifndef KERNELS_DIAGNOSIS_DIAGNOSIS_H
#define KERNELS_DIAGNOSIS_DIAGNOSIS_H

#include "kernels/backend/backend.h"

#include <sys/types.h>

#define FINDINGS_MAX 24
#define INSTALL_DRIVER "sudo apt-get install nvidia-driver && sudo reboot"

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

/* This describes the user who must be able to open the device nodes. */
struct identity {
    uid_t uid;
    const char *name;
    const gid_t *groups;
    int group_count;
};

/* `remedy` is NULL unless the check has failed. */
void findings_add(struct findings *findings, const char *check, enum outcome outcome,
                  const char *remedy, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Returns NULL if no check has failed. */
const struct finding *findings_first_failure(const struct findings *findings);

/* Checks the GPU, the kernel modules and the device nodes. If `who` is NULL, this process opens the
 * nodes, which also tests any cgroup or ACL. Otherwise it judges by their owner and mode. */
void diagnose_files(const char *root, const struct identity *who, struct findings *findings);

/* Adds the failure that backend_open_cuda's `error` stands for. */
void diagnose_start_failure(const struct error *error, struct findings *findings);

/* Reports the CUDA versions and the build's architecture, and tests each kind of memory. */
void diagnose_device(struct backend *backend, struct findings *findings);

/* Checks the libraries for images and models. `onnxruntime` is as the setting, and `gpu` is NULL
 * unless the daemon would use one. Only its versions are read. */
void diagnose_libraries(const char *onnxruntime, const struct device_info *gpu,
                        struct findings *findings);

#endif
