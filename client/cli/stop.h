/* Lets one thread tell the others to give up their inputs, after an error that all would have, or
 * on a signal. */
#ifndef CLIENT_CLI_STOP_H
#define CLIENT_CLI_STOP_H

#include "client/cli/errors.h"

/* Makes the descriptor that stop_fd returns. Call it before starting any thread. */
bool stop_open_fd(struct problem *problem);

/* Returns a descriptor that becomes readable on a request to stop, or -1 if none was made. */
int stop_fd(void);

/* Returns true for the first request only, whose caller reports the error. */
bool stop_request(void);
bool stop_is_requested(void);

/* Makes SIGINT and SIGTERM request a stop. The process still dies of a second such signal, or if it
 * has not ended within a few seconds. */
bool stop_on_signals(struct problem *problem);
bool stop_is_signalled(void);

#endif
