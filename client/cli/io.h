/* Helpers for writing to descriptors and to standard output. */
#ifndef CLIENT_CLI_IO_H
#define CLIENT_CLI_IO_H

#include <stdbool.h>
#include <stddef.h>

/* Each returns whether all that was printed so far could be written. check_output keeps errno as
 * the cause of the first failure, so call it straight after printing. */
bool check_output(void);
bool flush_output(void);

/* Flushes standard output. Returns `exit_code`, or 1 if anything could not be written. */
int finish_output(int exit_code);

/* Writes all of the data, or returns false with errno set. */
bool write_all(int fd, const void *data, size_t size);

#endif
