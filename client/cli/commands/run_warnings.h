/* Warns when `cubatch run` reads an input's bytes, and the user probably wants what they stand for.
 * Each of the two kinds of warning is printed once in a run, by whichever thread first has cause.
 */
#ifndef CLIENT_CLI_COMMANDS_RUN_WARNINGS_H
#define CLIENT_CLI_COMMANDS_RUN_WARNINGS_H

#include "client/cli/formats/input.h"

/* Warns if the array's elements are not bytes. `step` is the one that reads it as bytes. */
void warn_of_typed_array(const struct input *input, const char *step);

/* Warns if a file of plain bytes starts as a file of a known format does. */
void warn_of_coded_file(const struct input *input, const uint8_t *start, uint64_t size);

#endif
