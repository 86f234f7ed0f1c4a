/* JSON requests on the connection's socket. */
#ifndef CLIENT_LIB_CONTROL_H
#define CLIENT_LIB_CONTROL_H

#include "client/lib/connection.h"
#include "proto/util/json.h"
#include "proto/wire.h"

/* These make requests. Each returns NULL if memory runs out, and control_call reports that. */
cJSON *control_request(const char *command);
cJSON *control_request_with_number(const char *command, const char *key, uint64_t value);
/* `handle` comes from the program, so it may have any value. */
cJSON *control_request_with_handle(const char *command, uint64_t handle);

/* Sends a request with the descriptors in `fds`, and waits for the reply. It frees `request`, and
 * the caller frees `result`. Any of `fds`, `result` and `received` may be NULL. */
enum status control_call(cubatch *gpu, cJSON *request, const struct wire_fds *fds, cJSON **result,
                         struct wire_fds *received, struct error *error);

/* This is like control_call, but if the daemon refuses, `body` receives the reply's error. */
enum status control_call_for_body(cubatch *gpu, cJSON *request, const struct wire_fds *fds,
                                  cJSON **body, struct wire_fds *received, struct error *error);

/* Frees a handle with a command such as "close". It reports no failure, because the daemon frees
 * every handle when the connection ends. */
void control_release(cubatch *gpu, const char *command, uint64_t handle);

#endif
