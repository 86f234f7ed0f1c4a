/* One line on a terminal that says how far a run has come. Any thread may count. */
#ifndef CLIENT_CLI_COMMANDS_RUN_PROGRESS_H
#define CLIENT_CLI_COMMANDS_RUN_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Shows nothing unless standard error is a terminal that the run's records do not go to. */
void progress_start(size_t inputs, bool prints_records);
void progress_stop(void);

void progress_count_item(bool is_frame, uint64_t bytes);
void progress_count_input(void);

#endif
