#include "tests/bench/opencv.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

bool opencv_measure_motion(bool quick, struct rate *rate)
{
    const char *python = access(PYTHON, X_OK) == 0 ? PYTHON : "python3";
    char text[128] = "";
    char *rest = NULL;
    int status = -1;
    int ends[2];

    if (pipe(ends) < 0)
        return false;

    const pid_t child = fork();
    if (child == 0 && dup2(ends[1], STDOUT_FILENO) >= 0)
        execlp(python, python, SCRIPT, quick ? "0.1" : "3", (char *)NULL);
    if (child == 0)
        _exit(EXIT_FAILURE);

    bool ok = close(ends[1]) == 0 && child > 0 && waitpid(child, &status, 0) == child &&
              status == 0 && read(ends[0], text, sizeof text - 1) > 0;
    ok &= close(ends[0]) == 0;
    rate->low = rate->median = rate->high = strtod(text, &rest);
    rate->processor_us = strtod(rest, NULL);
    return ok;
}
