/* The config file: a JSON object of settings. */
#ifndef DAEMON_CONFIG_CONFIG_H
#define DAEMON_CONFIG_CONFIG_H

#include "daemon/config/settings.h"

/* After a failure, some of the settings may have changed. */
enum status config_read(const char *path, struct settings *settings, struct error *error);

#endif
