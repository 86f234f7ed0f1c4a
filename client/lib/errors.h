/* The error that each thread keeps for cubatch_last_error. */
#ifndef CLIENT_LIB_ERRORS_H
#define CLIENT_LIB_ERRORS_H

#include "proto/util/error.h"

struct error *last_error(void);

/* Fills in the error for a connection that has ended, and returns its status. */
enum status error_disconnected(struct error *error);

#endif
