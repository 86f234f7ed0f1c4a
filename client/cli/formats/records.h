/* Records as JSON lines on standard output. */
#ifndef CLIENT_CLI_FORMATS_RECORDS_H
#define CLIENT_CLI_FORMATS_RECORDS_H

#include <cubatch.h>
#include <stdbool.h>

/* The path as a JSON string, for free(), or NULL if memory runs out. A byte that is not UTF-8
 * becomes U+FFFD. */
char *record_quote(const char *path);

/* One whole line, whatever other threads print. `frame` is NULL unless the input is a video.
 * `output` is the job's, where a histogram's bins are. */
void record_print(const char *quoted_input, const uint64_t *frame,
                  const struct cubatch_result *result, const void *output);

#endif
