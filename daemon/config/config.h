/* Reads the config file, which is one JSON object of settings. */
#ifndef DAEMON_CONFIG_CONFIG_H
#define DAEMON_CONFIG_CONFIG_H

#include "daemon/config/settings.h"

/* Applies the file to `settings`. If it fails, some of them may have been changed already. */
enum status config_read(const char *path, struct settings *settings, struct error *error);

#endif
