/* Writes an input's results as one .npy array. The file gets its name only when it is whole. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "common.h"

#include <cubatch.h>
#include <limits.h>

struct npy {
    const char *path;
    int fd;
    struct cubatch_shape shape; /* of a frame; for f32, only the format counts */
    uint64_t bytes;
    char temporary[PATH_MAX];
    bool has_name; /* `temporary` exists */
};

/* Call npy_close whether or not this succeeds. */
bool npy_create(struct npy *npy, const char *path, const struct cubatch_shape *shape,
                struct problem *problem);
bool npy_append(struct npy *npy, const void *data, uint64_t size, struct problem *problem);
bool npy_commit(struct npy *npy, struct problem *problem);

/* Discards a file that was not committed. */
void npy_close(struct npy *npy);

#endif
