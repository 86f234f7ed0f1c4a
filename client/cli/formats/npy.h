/* NumPy's .npy files, of versions 1 to 3. */
#ifndef CLIENT_CLI_FORMATS_NPY_H
#define CLIENT_CLI_FORMATS_NPY_H

#include "client/cli/errors.h"
#include "client/cli/formats/outfile.h"
#include "client/cli/formats/source.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_RANK_MAX 64U

struct array {
    char kind; /* as NumPy has it: b, i, u, f or c */
    unsigned item_bytes;
    unsigned rank;
    uint64_t shape[NPY_RANK_MAX];
    /* As it lies in a file that is being read. */
    bool swapped;
    bool transposed;
};

/* UINT64_MAX if they are more than any machine has. */
uint64_t array_bytes(const struct array *array);

/* Refuses a regular file that is too short for what its header claims. */
bool npy_read_header(struct source *source, struct array *array, struct problem *problem);

/* Fails unless source_expect believes that size. */
bool npy_expect(struct source *source, uint64_t size, struct problem *problem);

/* Reads the `size` bytes of whole items after the first `done`, into this machine's byte order. */
bool npy_read_items(struct source *source, const struct array *array, void *data, uint64_t size,
                    uint64_t done, struct problem *problem);

/* Reads all of it, into C order too. */
bool npy_read_array(struct source *source, const struct array *array, void *data,
                    struct problem *problem);

/* Its length does not depend on the first axis, so it can be written again once that is known. */
bool npy_write_header(struct outfile *file, const struct array *array, struct problem *problem);

#endif
