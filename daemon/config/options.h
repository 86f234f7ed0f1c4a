/* Reads the daemon's command line. */
#ifndef DAEMON_CONFIG_OPTIONS_H
#define DAEMON_CONFIG_OPTIONS_H

#include "daemon/config/settings.h"

struct options {
    int argc; /* The arguments are kept, because a reload applies the flags again. */
    char **argv;
    const char *config; /* This is the config file's path, or NULL. */
    bool no_fallback;
    bool stops_with_parent;
};

/* Returns false if the daemon should exit with `exit_code`. It has then printed the error, or the
 * output that was asked for. */
bool options_parse(struct options *options, struct settings *settings, int argc, char **argv,
                   int *exit_code);

/* Starts from the defaults, applies the config file as it is now, and then applies the flags. */
enum status options_read_settings(const struct options *options, struct settings *settings,
                                  struct error *error);

#endif
