/* Where the daemon's socket is. */
#ifndef PROTO_ENDPOINT_H
#define PROTO_ENDPOINT_H

#include "proto/util/error.h"

#include <stdbool.h>
#include <sys/un.h>

#define ENDPOINT_SYSTEM_PATH "/run/cubatch/cubatch.sock"

/* `path` if it is given, then $CUBATCH_SOCKET, then NULL. */
const char *endpoint_chosen_path(const char *path);

/* Refuses a path that does not fit, where others would cut it. */
enum status endpoint_from_path(struct sockaddr_un *address, const char *path, struct error *error);

/* The per-user default. Its directory must be this user's own; `create` makes it if need be. */
enum status endpoint_of_user(struct sockaddr_un *address, bool create, struct error *error);

/* Returns a connected blocking socket, or -1 with errno set. */
int endpoint_connect(const struct sockaddr_un *address, unsigned timeout_s);

#endif
