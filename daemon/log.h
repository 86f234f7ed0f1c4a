#ifndef DAEMON_LOG_H
#define DAEMON_LOG_H

#include <syslog.h>

/* One line on standard error, whatever the arguments hold. The journal is given its priority. */
void log_at(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
#define log_line(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)

#endif
