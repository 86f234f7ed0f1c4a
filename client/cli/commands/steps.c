/* `cubatch steps` lists the steps that a pipeline can have. */
#include "client/cli/commands/steps.h"

#include "client/cli/commands/commands.h"
#include "client/cli/errors.h"
#include "client/cli/io.h"
#include "client/cli/options.h"
#include "client/cli/report.h"

#include <getopt.h>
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

    cJSON_ArrayForEach(step, field(list, NULL, "steps"))
    {
        const char *usage = cJSON_GetStringValue(field(step, NULL, "usage"));
        const char *summary = cJSON_GetStringValue(field(step, NULL, "summary"));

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
        print_error("%s", cubatch_last_error());
        return EXIT_FAILURE;
    }

    cJSON *list = as_json ? NULL : cJSON_Parse(json);
    const bool shown = as_json ? printf("%s\n", json) > 0 : print_steps(list);
    if (!shown)
        print_error("cannot show the steps");
    cJSON_Delete(list);
    free(json);
    return shown ? EXIT_SUCCESS : EXIT_FAILURE;
}

int steps_main(int argc, char **argv, const char *socket)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"socket", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    bool as_json = false;
    cubatch *gpu = NULL;
    int exit_code = -1;

    for (int option = 0;
         exit_code < 0 && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;)
        if (option == 'j')
            as_json = true;
        else
            exit_code = take_common_option("cubatch steps", help, option, argv, &socket);
    if (exit_code >= 0 || refuse_operands("cubatch steps", argc, argv))
        return exit_code >= 0 ? exit_code : EXIT_USAGE;
    /* If there is no daemon, `gpu` stays NULL and this release's steps are shown. */
    (void)cubatch_connect(socket, &gpu);
    exit_code = steps_show(gpu, as_json);
    cubatch_close(gpu);
    return finish_output(exit_code);
}
