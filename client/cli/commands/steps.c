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
#include <strings.h>

#define USAGE_COLUMNS 24
#define NAME_COLUMNS 12

static const char help[] =
    "Usage: cubatch steps [NAME] [--json]\n\n"
    "Lists the daemon's steps with their arguments, or this release's if none is running.\n"
    "A pipeline is steps with commas between them. With a NAME, it shows that step's options,\n"
    "and the fields of its record.\n\n"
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

static void print_option(const cJSON *option)
{
    const cJSON *choice = NULL;
    const bool has_choices = field(option, NULL, "choices");

    printf("  %-*s", NAME_COLUMNS, field_text(option, "name"));
    cJSON_ArrayForEach(choice, field(option, NULL, "choices"))
        printf("%s%s", cJSON_IsString(choice) ? choice->valuestring : "?", choice->next ? "|" : "");
    if (!has_choices)
        printf("%s", field_text(option, "type"));
    if (strcmp(field_text(option, "type"), "name") == 0)
        printf(" of up to %.15g bytes", field_number(option, NULL, "max"));
    else if (field(option, NULL, "max"))
        printf("%s from %.15g to %.15g", has_choices ? ", or an integer" : "",
               field_number(option, NULL, "min"), field_number(option, NULL, "max"));
    if (field(option, NULL, "default"))
        printf("; %s by default", field_text(option, "default"));
    else
        printf("; %s", cJSON_IsTrue(field(option, NULL, "required")) ? "required" : "optional");
    printf("; %s be a {parameter}\n",
           cJSON_IsTrue(field(option, NULL, "per_job")) ? "may" : "cannot");
}

static void print_field(const cJSON *record_field)
{
    const cJSON *column = NULL;

    printf("  %-*s%s", NAME_COLUMNS, field_text(record_field, "name"),
           field_text(record_field, "type"));
    if (field(record_field, NULL, "length"))
        printf(", a list of %.0f", field_number(record_field, NULL, "length"));
    if (field(record_field, NULL, "max_rows"))
        printf(", a list of up to %.0f, each with", field_number(record_field, NULL, "max_rows"));
    cJSON_ArrayForEach(column, field(record_field, NULL, "columns"))
        printf(" %s (%s)%s", field_text(column, "name"), field_text(column, "type"),
               column->next ? "," : "");
    printf("%s\n", field(record_field, NULL, "null_if_empty") ? "; null for an empty item" : "");
}

static void print_list(const char *heading, const cJSON *list, void (*print)(const cJSON *item))
{
    const cJSON *item = NULL;

    if (cJSON_GetArraySize(list))
        printf("\n%s:\n", heading);
    cJSON_ArrayForEach(item, list) print(item);
}

static int print_step(const cJSON *step, bool as_json)
{
    if (as_json) {
        char *json = cJSON_PrintUnformatted(step);

        if (json)
            printf("%s\n", json);
        else
            print_error("out of memory");
        cJSON_free(json);
        return json ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    printf("%s\n  %s\n", field_text(step, "usage"), field_text(step, "summary"));
    print_list("Options", field(step, NULL, "options"), print_option);
    print_list("Fields", field(step, NULL, "fields"), print_field);
    if (field(step, NULL, "options"))
        return EXIT_SUCCESS;
    print_error("the daemon is too old to list a step's options and fields: upgrade cubatchd");
    return EXIT_FAILURE;
}

static int show_one(cubatch *gpu, const char *name, bool as_json)
{
    cJSON *list = fetch_report(gpu, cubatch_list_steps);
    const cJSON *step = NULL;

    if (!list)
        return EXIT_FAILURE;
    cJSON_ArrayForEach(step, field(list, NULL, "steps"))
    {
        if (strcasecmp(field_text(step, "name"), name) == 0)
            break;
    }
    if (!step)
        print_error("there is no step %s; cubatch steps lists them", name);

    const int exit_code = step ? print_step(step, as_json) : EXIT_USAGE;
    cJSON_Delete(list);
    return exit_code;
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
    if (exit_code >= 0)
        return exit_code;
    if (argc - optind > 1) {
        print_error("cubatch steps takes one name, and got %s too", argv[optind + 1]);
        return EXIT_USAGE;
    }
    /* If there is no daemon, `gpu` stays NULL and this release's steps are shown. */
    (void)cubatch_connect(socket, &gpu);
    exit_code = optind < argc ? show_one(gpu, argv[optind], as_json) : steps_show(gpu, as_json);
    cubatch_close(gpu);
    return finish_output(exit_code);
}
