/* The view that `cubatch top` gives of a folder: a line for each daemon, with its clients. */
#ifndef CLIENT_CLI_COMMANDS_TOP_FOLDER_H
#define CLIENT_CLI_COMMANDS_TOP_FOLDER_H

#include <stdbool.h>
#include <stdint.h>

/* Daemons may come and go meanwhile. It fails if none is left, or if the output fails. */
bool top_watch_folder(const char *folder, uint64_t delay_ns, uint64_t views);

#endif
