#include "kernels/compiler/toolkit.h"

#include <stdio.h>
#include <string.h>

enum status toolkit_open(const char *name, void **library, struct error *error)
{
    *library = toolkit_load(name);
    if (*library)
        return STATUS_OK;
    return failure(error, STATUS_UNSUPPORTED,
                   "the daemon cannot compile this, as it finds no lib%s.so.%u: install the CUDA "
                   "toolkit where it runs, or load a cubin",
                   name, toolkit_major());
}

void toolkit_keep_log(struct compiled *result, const char *log, bool failed)
{
    static const char *const marks[] = {": error", "error ", "error:", "fatal"};
    const char *line = NULL;

    (void)snprintf(result->log, sizeof result->log, "%s", log);
    if (!failed)
        return;
    for (size_t i = 0; i < sizeof marks / sizeof marks[0] && !line; i++)
        line = strstr(log, marks[i]);
    line = line ? line : log;
    while (line > log && line[-1] != '\n')
        line--;
    (void)failure(&result->error, STATUS_BAD_KERNEL, "%.*s", (int)strcspn(line, "\n"), line);
    if (!*log)
        (void)failure(&result->error, STATUS_BAD_KERNEL, "the compiler failed, and gave no reason");
}
