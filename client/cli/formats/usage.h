/* Prints the users' device time and waits from the daemon's status, for `status` and `top`. */
#ifndef CLIENT_CLI_FORMATS_USAGE_H
#define CLIENT_CLI_FORMATS_USAGE_H

#include <cjson/cJSON.h>

#define USER_NAME_BYTES 32

/* Gives the name for the "uid" of a user or a client, or the number if there is no name. */
const char *usage_user_name(const cJSON *owner, char name[USER_NAME_BYTES]);

/* Prints one line with the percentiles of all jobs, unless the daemon is too old to give them. */
void usage_print_waits(const cJSON *status);

/* Prints a table of at most `rows_max` users, with those who have had the most device time first.
 * The time is that since the status `earlier`, or since the daemon started if that is NULL. It
 * returns the number of lines that it printed. */
int usage_print_users(const cJSON *status, const cJSON *earlier, int rows_max);

#endif
