/* Encodes the named arrays of a job's extension, for the ring and for JSON. */
#ifndef CLIENT_LIB_NAMED_ARRAYS_H
#define CLIENT_LIB_NAMED_ARRAYS_H

#include "client/lib/connection.h"
#include "proto/named_arrays.h"
#include "proto/util/json.h"

/* Checks the job's arrays, and appends their lines to a set of parameters. The daemon checks that
 * they lie inside the item. */
enum status named_arrays_encode(const cubatch *gpu, const struct cubatch_job *job,
                                char set[PARAMETER_TEXT_MAX + 1], size_t *length,
                                struct error *error);

/* Describes an item to the daemon, once named_arrays_encode has accepted its arrays. It returns
 * false if memory runs out. */
bool named_arrays_add(cJSON *request, const struct cubatch_extension *given, uint64_t item_bytes);

#endif
