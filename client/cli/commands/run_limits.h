/* Decides how much `cubatch run` does at once, from the process's limits on descriptors and on
 * address space. */
#ifndef CLIENT_CLI_COMMANDS_RUN_LIMITS_H
#define CLIENT_CLI_COMMANDS_RUN_LIMITS_H

#include <stddef.h>
#include <stdint.h>

struct run_limits {
    size_t connections;
    size_t file_threads;
    size_t pipe_threads;  /* If this is 0, the pipes are read after the files. */
    size_t watched_pipes; /* This many may be open and waiting for their first byte. */
    /* One input's items in flight may use this much memory, but one item is always allowed. */
    uint64_t window_bytes;
    uint64_t file_region_bytes; /* This is for the regions of all files together. */
};

/* Raises the limit on descriptors, makes later threads small if memory is limited, and shares out
 * what there is. Streaming one input takes `stream_descriptors`, apart from its connection. */
struct run_limits limits_choose(size_t files, size_t pipes, size_t stream_descriptors);

#endif
