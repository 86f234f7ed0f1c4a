/* Writes users' text as JSON. */
#ifndef CLIENT_CLI_FORMATS_QUOTE_H
#define CLIENT_CLI_FORMATS_QUOTE_H

/* Returns the text as a JSON string, or NULL if memory runs out. The caller frees it. A byte that
 * is not valid UTF-8 becomes U+FFFD. */
char *quote_for_json(const char *text);

#endif
