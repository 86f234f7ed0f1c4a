/* The progress line that `cubatch run` shows on a terminal. Any thread may call the counting
 * functions. */
#ifndef CLIENT_CLI_COMMANDS_RUN_PROGRESS_H
#define CLIENT_CLI_COMMANDS_RUN_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The line is shown only if standard error is a terminal, and records are not being printed to a
 * terminal too. */
void progress_start(size_t inputs, bool prints_records);
void progress_stop(void);

void progress_count_job(uint64_t frames, uint64_t bytes);
void progress_count_input(void);

#endif
