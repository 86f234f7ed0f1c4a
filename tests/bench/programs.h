/* The other programs that the benchmark runs: Python, and MPS. */
#ifndef TESTS_BENCH_PROGRAMS_H
#define TESTS_BENCH_PROGRAMS_H

#include "tests/bench/crowd.h"

#include <sys/types.h>

/* One of the build's Pythons or the PATH's, whichever has all the modules; or NULL. Their names
 * have spaces between them. */
const char *python_with(const char *modules);

/* A load that is a script beside this file. Its unused arguments are NULL. */
struct script {
    const char *python;
    const char *name;
    const char *arguments[3];
};
load_call load_script;

/* Runs a script that is no load, to its end. */
bool script_succeeds(const struct script *script);

bool remove_folder(const char *folder);

/* A private MPS daemon. Processes that start while it runs are its clients. */
struct mps {
    pid_t pid;
    char folder[32];
};
bool mps_is_installed(void);
bool mps_start(struct mps *mps);

/* Also returns false if no process used it. */
bool mps_stop(struct mps *mps);

#endif
