/* Finds the daemon's socket, and connects to it. */
#ifndef PROTO_ENDPOINT_H
#define PROTO_ENDPOINT_H

#include "proto/util/error.h"

#include <stdbool.h>
#include <sys/un.h>

#define ENDPOINT_SYSTEM_PATH "/run/cubatch/cubatch.sock"

/* Returns `path` if it is not NULL. Otherwise it returns $CUBATCH_SOCKET, or NULL if that is unset
 * or empty. */
const char *endpoint_chosen_path(const char *path);

/* Refuses a path that is too long for the address. It never cuts the path short. */
enum status endpoint_from_path(struct sockaddr_un *address, const char *path, struct error *error);

/* Gives this user's default socket. Its directory must belong to the user. If `create` is set, a
 * missing directory is made. */
enum status endpoint_of_user(struct sockaddr_un *address, bool create, struct error *error);

/* Returns a connected blocking socket, or -1 with errno set. */
int endpoint_connect(const struct sockaddr_un *address, unsigned timeout_s);

#endif
