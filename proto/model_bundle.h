/* A bundle is an ONNX file and the files of weights that it names, together in one sealed memfd.
 * That is how a model reaches the daemon, which so never opens a path that a client gives. */
#ifndef PROTO_MODEL_BUNDLE_H
#define PROTO_MODEL_BUNDLE_H

#include "proto/bounds.h"
#include "proto/util/error.h"

struct bundle_file {
    const char *name; /* as the model names it; the model's own is empty */
    const uint8_t *bytes;
    uint64_t size;
};

/* It points into the bundle's bytes. The first file is the model, and they are sorted by name. */
struct bundle {
    uint32_t file_count;
    struct bundle_file *files;
    uint64_t bytes; /* of all the files */
};

/* Makes the bundle of the model at `path`. Equal files give equal bytes. Weights must lie in the
 * model's folder or below it. The caller owns `*fd`. An error starts with the path. */
enum status bundle_create(const char *path, int *fd, uint64_t *size, struct error *error);

/* These make an empty memfd, and seal it once the caller has written a model to it. */
enum status bundle_open(int *fd, struct error *error);
enum status bundle_seal(int fd, struct error *error);

/* Reads bytes that can no longer change: a bundle, or a bare ONNX file. It fails with
 * STATUS_BAD_MODEL unless the model is ONNX, and every file that it names is in the bundle. */
enum status bundle_read(struct bundle *bundle, const uint8_t *bytes, uint64_t size,
                        struct error *error);
void bundle_clear(struct bundle *bundle);

#endif
