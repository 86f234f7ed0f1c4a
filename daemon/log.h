/* The daemon's log, which is its standard error. */
#ifndef DAEMON_LOG_H
#define DAEMON_LOG_H

#include <stdint.h>
#include <syslog.h>

/* Writes exactly one printable line, whatever the arguments hold. If standard error goes to
 * systemd's journal, the line starts with its priority. */
void log_at(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* One kind of line that clients can cause as often as they like. It starts as zeros. */
struct log_throttle {
    uint64_t next_ns;
    uint64_t left_out;
};

/* Writes at most one line a minute, with a count of those that it has left out since the last. */
void log_seldom(struct log_throttle *throttle, const char *what, const char *cause);

#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
#define log_line(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)

#endif
