/* cubatch status */
#include "common.h"

#include <cjson/cJSON.h>
#include <cubatch.h>
#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "Usage: cubatch status [--json]\n\n"
    "Shows the daemon's backend, clients, jobs, batches and memory.\n\n"
    "  --json             one line of JSON, with sizes in bytes\n" SOCKET_HELP "  -h, --help\n";

/* A NULL group is the top level. */
static const cJSON *field(const cJSON *status, const char *group, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(
        group ? cJSON_GetObjectItemCaseSensitive(status, group) : status, name);
}

static double number(const cJSON *status, const char *group, const char *name)
{
    const cJSON *item = field(status, group, name);

    return cJSON_IsNumber(item) ? item->valuedouble : 0;
}

static double mebibytes(const cJSON *status, const char *group, const char *name)
{
    return number(status, group, name) / (1 << 20);
}

static const char *text(const cJSON *status, const char *name)
{
    const cJSON *item = field(status, NULL, name);

    return cJSON_IsString(item) ? item->valuestring : "?";
}

static void print_status(const cJSON *status)
{
    const double batches = number(status, "batches", "launched");

    printf("daemon   %s, version %s, process %.0f, up %.0f s\n",
           cJSON_IsTrue(field(status, NULL, "ready")) ? "ready" : "not ready",
           text(status, "version"), number(status, NULL, "pid"), number(status, NULL, "uptime_s"));
    if (cJSON_IsString(field(status, NULL, "reason")))
        printf("         %s\n", text(status, "reason"));
    printf("backend  %s (%s)\n", text(status, "backend"), text(status, "device"));
    printf("worker   process %.0f, %.0f restarts\n", number(status, "worker", "pid"),
           number(status, "worker", "restarts"));
    if (cJSON_IsString(field(status, "worker", "last_end")))
        printf("         last: %s\n", field(status, "worker", "last_end")->valuestring);
    printf("kernels  %.0f loaded, %.0f cached, %.0f quarantined\n",
           number(status, "kernels", "count"), number(status, "kernels", "cached"),
           number(status, "kernels", "quarantined"));
    printf("clients  %.0f, with %.0f regions of %.1f MiB in all, %.1f MiB unpinned\n",
           number(status, NULL, "clients"), number(status, "regions", "count"),
           mebibytes(status, "regions", "bytes"), mebibytes(status, "regions", "unpinned_bytes"));
    printf("buffers  %.0f of %.1f MiB in all; %.1f MiB on the device, %.1f MiB spilled\n",
           number(status, "buffers", "count"), mebibytes(status, "buffers", "bytes"),
           mebibytes(status, "buffers", "device_bytes"),
           mebibytes(status, "buffers", "spilled_bytes"));
    printf("jobs     %.0f completed, %.0f failed; %.0f went in pieces, %.0f through staging\n",
           number(status, "jobs", "completed"), number(status, "jobs", "failed"),
           number(status, "jobs", "streamed"), number(status, "jobs", "staged"));
    printf("batches  %.0f launched, %.0f shared between clients, %.0f cut to fit; "
           "mean size %.1f, largest %.0f\n",
           batches, number(status, "batches", "shared"), number(status, "batches", "cut"),
           batches > 0 ? number(status, "batches", "jobs") / batches : 0,
           number(status, "batches", "largest"));
    printf("memory   %.1f MiB used, %.1f MiB at the peak, of a budget of %.1f MiB; "
           "%.0f allocations failed\n",
           mebibytes(status, "memory", "used"), mebibytes(status, "memory", "peak"),
           mebibytes(status, "memory", "budget"), number(status, "memory", "failed_allocations"));
}

static int show(const char *socket, bool as_json)
{
    cubatch *gpu = NULL;
    char *json = NULL;
    cJSON *status = NULL;
    int exit_code = EXIT_FAILURE;

    if (cubatch_connect(socket, &gpu) || cubatch_daemon_status(gpu, &json)) {
        complain("%s", cubatch_last_error());
    } else if (as_json) {
        printf("%s\n", json);
        exit_code = EXIT_SUCCESS;
    } else if ((status = cJSON_Parse(json))) {
        print_status(status);
        exit_code = EXIT_SUCCESS;
    } else {
        complain("out of memory");
    }
    cJSON_Delete(status);
    free(json);
    cubatch_close(gpu);
    return finish_output(exit_code);
}

int status_main(int argc, char **argv, const char *socket)
{
    bool as_json = false;
    const int exit_code =
        parse_report_options("cubatch status", help, argc, argv, &socket, &as_json);

    return exit_code >= 0 ? exit_code : show(socket, as_json);
}
