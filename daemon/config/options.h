/* The daemon's command line. */
#ifndef DAEMON_CONFIG_OPTIONS_H
#define DAEMON_CONFIG_OPTIONS_H

#include "daemon/config/settings.h"

struct options {
    int argc; /* these two are kept for a reload */
    char **argv;
    const char *config; /* NULL if there is none */
    bool no_fallback;
    bool stops_with_parent;
};

/* Returns false if the daemon should end with `exit_code`, having said why. */
bool options_parse(struct options *options, struct settings *settings, int argc, char **argv,
                   int *exit_code);

/* Reads the config file as it is now, and then the flags over it. */
enum status options_read_settings(const struct options *options, struct settings *settings,
                                  struct error *error);

#endif
