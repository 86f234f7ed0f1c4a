#include "client/lib/pipeline_text.h"

#include <string.h>
#include <strings.h>

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

bool pipeline_text_names_kernel(const char *text, const char *name)
{
    /* A step starts the text, or follows a step, a chain or a [label]. */
    for (const char *at = text; at; at = strpbrk(at, ",;]"), at = at ? at + 1 : NULL) {
        at = skip_spaces(at);
        if (strncasecmp(at, "kernel", strlen("kernel")) != 0)
            continue;
        at = skip_spaces(at + strlen("kernel"));
        if (*at != '=' && *at != ':')
            continue;
        at = skip_spaces(at + 1);
        /* The name ends at an argument, the step's end or a [label]. strchr finds the NUL too. */
        if (strncmp(at, name, strlen(name)) == 0 && strchr(":,;[", *skip_spaces(at + strlen(name))))
            return true;
    }
    return false;
}
