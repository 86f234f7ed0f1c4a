/* Fills in the public struct cubatch_result. */
#ifndef CLIENT_LIB_RESULT_H
#define CLIENT_LIB_RESULT_H

#include "cubatch.h"
#include "proto/ring.h"

/* Copies the result that the daemon wrote to a slot of the ring. */
void result_decode(struct cubatch_result *result, const struct ring *ring, uint32_t slot,
                   uint64_t tag, bool gives_record);

/* Makes the result of a job that failed without an answer from the daemon. */
void result_fail(struct cubatch_result *result, uint64_t tag, const struct error *error);

#endif
