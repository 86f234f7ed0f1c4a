/* Recognises URLs among the inputs, and hides their passwords. */
#ifndef CLIENT_CLI_URL_H
#define CLIENT_CLI_URL_H

#include <stdbool.h>
#include <stddef.h>

/* Returns the length of the text's scheme, which "://" follows, or 0 if it has none. */
size_t url_scheme_length(const char *text);

/* Returns whether an argument has the form of a URL, and names no file. */
bool is_url(const char *argument);

/* Each returns a new string that the caller frees, or NULL if memory runs out.
 *
 * url_hide_secrets puts *** in place of the password, and of each value whose name is like
 * "password" or "token". url_file_name makes a name for output files from what that returns. */
char *url_hide_secrets(const char *url);
char *url_file_name(const char *shown);

#endif
