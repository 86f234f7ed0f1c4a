/* Records as JSON lines on standard output. */
#ifndef CLI_RECORDS_H
#define CLI_RECORDS_H

#include <cubatch.h>
#include <stdbool.h>

/* The path as a JSON string, for free(), or NULL if memory runs out. A byte that is not UTF-8
 * becomes U+FFFD. */
char *record_quote(const char *path);

/* One whole line, whatever other threads print. `frame` is NULL unless the input is a video. */
void record_print_stats(const char *quoted_input, const uint64_t *frame,
                        const struct cubatch_stats *stats);

/* Adds the piece that follows. `joined` says that it starts with the byte that `total` ends in. */
void record_add_stats(struct cubatch_stats *total, const struct cubatch_stats *piece, bool joined);

#endif
