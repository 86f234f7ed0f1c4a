/* cubatch steps */
#include "common.h"

#include <cjson/cJSON.h>
#include <cubatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USAGE_COLUMNS 24

static const char help[] =
    "Usage: cubatch steps [--json]\n\n"
    "Lists the daemon's steps with their arguments, or this release's if none is running.\n"
    "A pipeline is steps with commas between them.\n\n"
    "  --json             one line of JSON\n" SOCKET_HELP "  -h, --help\n";

static bool print_steps(const cJSON *list)
{
    const cJSON *step = NULL;

    cJSON_ArrayForEach(step, cJSON_GetObjectItemCaseSensitive(list, "steps"))
    {
        const char *usage = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(step, "usage"));
        const char *summary =
            cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(step, "summary"));

        if (!usage || !summary)
            return false;
        if (strlen(usage) >= USAGE_COLUMNS)
            printf("  %s\n", usage);
        printf("  %-*s%s\n", USAGE_COLUMNS, strlen(usage) >= USAGE_COLUMNS ? "" : usage, summary);
    }
    return list;
}

int steps_show(cubatch *gpu, bool as_json)
{
    char *json = NULL;

    if (cubatch_list_steps(gpu, &json)) {
        complain("%s", cubatch_last_error());
        return EXIT_FAILURE;
    }

    cJSON *list = as_json ? NULL : cJSON_Parse(json);
    const bool shown = as_json ? printf("%s\n", json) > 0 : print_steps(list);
    if (!shown)
        complain("cannot show the steps");
    cJSON_Delete(list);
    free(json);
    return shown ? EXIT_SUCCESS : EXIT_FAILURE;
}

int steps_main(int argc, char **argv, const char *socket)
{
    bool as_json = false;
    cubatch *gpu = NULL;
    int exit_code = parse_report_options("cubatch steps", help, argc, argv, &socket, &as_json);

    if (exit_code >= 0)
        return exit_code;
    /* A failure leaves it NULL. */
    (void)cubatch_connect(socket, &gpu);
    exit_code = steps_show(gpu, as_json);
    cubatch_close(gpu);
    return finish_output(exit_code);
}
