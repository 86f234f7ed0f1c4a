#ifndef DAEMON_LOG_H
#define DAEMON_LOG_H

/* One line on standard error, whatever the arguments hold. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
