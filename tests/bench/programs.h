/* The other programs that the benchmark runs: Python, and MPS. */
#ifndef TESTS_BENCH_PROGRAMS_H
#define TESTS_BENCH_PROGRAMS_H

#include "tests/bench/crowd.h"

#include <sys/types.h>

/* The build's Python or the PATH's, whichever has the module; or NULL. */
const char *python_with(const char *module);

/* A load that is a script beside this file. Its unused arguments are NULL. */
struct script {
    const char *python;
    const char *name;
    const char *arguments[3];
};
load_call load_script;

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
