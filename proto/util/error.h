/* All code reports errors in one way: it returns a status, and explains a failure in an error. */
#ifndef PROTO_UTIL_ERROR_H
#define PROTO_UTIL_ERROR_H

#include <errno.h>

/* The numbers and names are part of the protocol: add rows, and never change one. */
#define STATUS_TABLE(X)                                                                            \
    X(OK, 0, "ok")                                                                                 \
    X(BAD_REQUEST, 1, "bad_request")                                                               \
    X(BAD_PIPELINE, 2, "bad_pipeline")                                                             \
    X(BAD_SHAPE, 3, "bad_shape")                                                                   \
    X(BAD_RANGE, 4, "bad_range")                                                                   \
    X(OVERLAP, 5, "overlap")                                                                       \
    X(BAD_HANDLE, 6, "bad_handle")                                                                 \
    X(BAD_DESCRIPTOR, 7, "bad_descriptor")                                                         \
    X(LIMIT, 8, "limit")                                                                           \
    X(NO_MEMORY, 9, "no_memory")                                                                   \
    X(FULL, 10, "full")                                                                            \
    X(NO_DAEMON, 11, "no_daemon")                                                                  \
    X(DISCONNECTED, 12, "disconnected")                                                            \
    X(FORKED, 13, "forked")                                                                        \
    X(PROTOCOL, 14, "protocol")                                                                    \
    X(DEVICE, 15, "device")                                                                        \
    X(SYSTEM, 16, "system")                                                                        \
    X(QUOTA, 17, "quota")                                                                          \
    X(BAD_KERNEL, 18, "bad_kernel")                                                                \
    X(BAD_ARGUMENT, 19, "bad_argument")                                                            \
    X(DENIED, 20, "denied")                                                                        \
    X(UNSUPPORTED, 21, "unsupported")                                                              \
    X(FAULT, 22, "fault")                                                                          \
    X(TIMEOUT, 23, "timeout")                                                                      \
    X(INTERRUPTED, 24, "interrupted")                                                              \
    X(QUARANTINED, 25, "quarantined")                                                              \
    X(LOST, 26, "lost")                                                                            \
    X(EXPIRED, 27, "expired")                                                                      \
    X(CANCELLED, 28, "cancelled")                                                                  \
    X(UNAVAILABLE, 29, "unavailable")                                                              \
    X(BAD_DATA, 30, "bad_data")                                                                    \
    X(BAD_MODEL, 31, "bad_model")

enum status {
    /* A plan cannot be compiled until a model has had a trial run. No client ever sees this. */
    STATUS_NEEDS_TRIAL = -1,
    STATUS_NO_FRAME = -2, /* A video's job has nothing to run on. Its client sees a success. */
#define X(symbol, number, name) STATUS_##symbol = (number),
    STATUS_TABLE(X)
#undef X
};

#define MESSAGE_BYTES 256

struct error {
    enum status status;
    char message[MESSAGE_BYTES];
};

const char *status_name(int status);

/* A name from a later protocol gives STATUS_PROTOCOL. */
enum status status_from_name(const char *name);

/* The message comes out as one line of valid UTF-8 whatever the arguments hold. An argument may
 * be the error's own message. A non-zero `system_error` is appended as text. The call does not
 * change errno. */
void error_format(struct error *error, enum status status, int system_error, const char *format,
                  ...) __attribute__((format(printf, 4, 5)));

/* Use this to pass on a failure that is already in `error`. It never returns STATUS_OK. */
static inline enum status error_status(const struct error *error)
{
    return error->status ? error->status : STATUS_SYSTEM;
}

/* These are macros so that static analysis sees which status a failing path returns. */
#define failure(error, code, ...) (error_format(error, code, 0, __VA_ARGS__), (code))
#define failure_errno(error, ...)                                                                  \
    (error_format(error, errno == ENOMEM ? STATUS_NO_MEMORY : STATUS_SYSTEM, errno, __VA_ARGS__),  \
     error_status(error))
#define failure_memory(error) failure(error, STATUS_NO_MEMORY, "out of host memory")

#endif
