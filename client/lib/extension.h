/* Encodes the public struct cubatch_extension as an extension block. */
#ifndef CLIENT_LIB_EXTENSION_H
#define CLIENT_LIB_EXTENSION_H

#include "client/lib/connection.h"
#include "proto/extension.h"

/* A job's extension, checked and ready to write. In a region, the room for its layouts comes first,
 * and its block follows. */
struct encoded_extension {
    struct extension contents; /* An output that is in no region has a size and no region. */
    char *parameter_text;
    uint32_t wanted_layouts; /* The program gets this many, from the start of the room. */
};

/* Checks the parts of a job's extension that describe its items: the type and dimensions, the named
 * arrays, the stack, the parameters and the seed. Call extension_clear afterwards, even if this
 * fails. */
enum status extension_encode_items(const cubatch *gpu, const struct cubatch_job *job,
                                   struct encoded_extension *encoded, struct error *error);

/* The same for the whole extension. job_encode must have accepted the job, and the caller holds the
 * connection's lock. */
enum status extension_encode(const cubatch *gpu, const cubatch_pipeline *pipeline,
                             const struct cubatch_job *job, struct encoded_extension *encoded,
                             struct error *error);
void extension_clear(struct encoded_extension *encoded);

/* Returns the bytes that the layouts and the block take. It is 0 if the job needs no block. */
uint64_t extension_bytes(const struct encoded_extension *encoded);

/* Writes the block to that many bytes of a region, and points `entry` to it. */
void extension_place(struct encoded_extension *encoded, struct region_part memory,
                     struct ring_job *entry);

#endif
