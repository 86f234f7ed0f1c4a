/* Logs the limits that users reach, and other trouble that a client can cause at will. Only a few
 * lines are written in each minute, so no client can flood the log or hide another user's lines. A
 * last line counts the rest. */
#ifndef DAEMON_SUPERVISOR_SESSION_LIMIT_LOG_H
#define DAEMON_SUPERVISOR_SESSION_LIMIT_LOG_H

#include "proto/util/error.h"

#include <uv.h>

#define LIMIT_LOG_LINES_MAX 20U

/* This stands for the uid in a line that is about no particular user. */
#define LIMIT_LOG_NO_USER UINT32_MAX

struct limit_log {
    uv_timer_t timer;                   /* It runs for a minute from the first line. */
    uint32_t uids[LIMIT_LOG_LINES_MAX]; /* The lines of this minute were about these users. */
    unsigned written;
    uint64_t left_out;
};

enum status limit_log_init(struct limit_log *log, uv_loop_t *loop, struct error *error);

/* Logs `event` and its `cause` as one line, or only counts the line if there have been too many. */
void limit_log_write(struct limit_log *log, uint32_t uid, const char *event, const char *cause);

/* Logs how many lines were left out, if any were, and begins a new minute. */
void limit_log_flush(struct limit_log *log);

#endif
