/* The daemon's command line. */
#ifndef DAEMON_OPTIONS_H
#define DAEMON_OPTIONS_H

#include "kernels/backend.h"

struct options {
    const char *socket; /* NULL for the default */
    enum backend_choice backend;
    unsigned device;
    uint64_t device_memory; /* 0 for all that is free */
};

/* Returns false if the daemon should end with `exit_code`, having said why. */
bool options_parse(struct options *options, int argc, char **argv, int *exit_code);

/* Reads sizes such as 4096, 512M and "1.5 GiB". Every unit is a power of 1024. */
enum status size_parse(const char *text, uint64_t *bytes, struct error *error);

#endif
