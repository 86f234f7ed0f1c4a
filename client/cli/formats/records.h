/* Prints records as JSON lines on standard output. */
#ifndef CLIENT_CLI_FORMATS_RECORDS_H
#define CLIENT_CLI_FORMATS_RECORDS_H

#include <cubatch.h>
#include <stdbool.h>

/* Returns the path as a JSON string, or NULL if memory runs out. The caller frees it. A byte that
 * is not valid UTF-8 becomes U+FFFD. */
char *record_quote(const char *path);

/* Prints one line, which is never mixed with another thread's. `frame` is NULL unless the input is
 * a video. `output` is the job's output, which holds a histogram's bins. */
void record_print(const char *quoted_input, const uint64_t *frame,
                  const struct cubatch_result *result, const void *output);

#endif
