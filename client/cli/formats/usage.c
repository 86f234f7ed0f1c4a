#include "client/cli/formats/usage.h"

#include "client/cli/report.h"

#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* The daemon lists no more users than this. */
#define USERS_MAX 256

struct row {
    const cJSON *user;
    double device_us;
};

const char *usage_user_name(const cJSON *owner, char name[USER_NAME_BYTES])
{
    if (!cJSON_IsNumber(field(owner, NULL, "uid")))
        return "(others)";

    const uid_t uid = (uid_t)field_number(owner, NULL, "uid");
    const struct passwd *user = getpwuid(uid);

    if (user)
        (void)snprintf(name, USER_NAME_BYTES, "%s", user->pw_name);
    else
        (void)snprintf(name, USER_NAME_BYTES, "%u", uid);
    return name;
}

void usage_print_waits(const cJSON *status)
{
    if (field_number(status, "jobs", "recent") > 0)
        printf(
            "waiting  %.0f us at the 50th percentile and %.0f us at the 99th, in the last minute\n",
            field_number(status, "jobs", "wait_p50_us"),
            field_number(status, "jobs", "wait_p99_us"));
    else if (field(status, "jobs", "recent"))
        printf("waiting  no job has started in the last minute\n");
}

static double device_us_since(const cJSON *user, const cJSON *earlier)
{
    const double now_us = field_number(user, NULL, "device_us");
    const cJSON *before = NULL;

    cJSON_ArrayForEach(before, field(earlier, NULL, "users"))
    {
        const double before_us = field_number(before, NULL, "device_us");

        /* The count starts again if the daemon has forgotten the user meanwhile. */
        if (cJSON_Compare(field(before, NULL, "uid"), field(user, NULL, "uid"), true) &&
            before_us <= now_us)
            return now_us - before_us;
    }
    return now_us;
}

static int compare(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;

    return (a->device_us < b->device_us) - (a->device_us > b->device_us);
}

static void print_row(const struct row *row, double total_us)
{
    char name[USER_NAME_BYTES];

    printf("%-16.16s %11.3f %5.0f%%", usage_user_name(row->user, name), row->device_us / 1e6,
           total_us > 0 ? 100 * row->device_us / total_us : 0);
    if (field_number(row->user, NULL, "recent") > 0)
        printf(" %12.0f %12.0f\n", field_number(row->user, NULL, "wait_p50_us"),
               field_number(row->user, NULL, "wait_p99_us"));
    else
        printf(" %12s %12s\n", "-", "-");
}

int usage_print_users(const cJSON *status, const cJSON *earlier, int rows_max)
{
    const double total_us =
        field_number(status, "jobs", "device_us") - field_number(earlier, "jobs", "device_us");
    struct row rows[USERS_MAX];
    const cJSON *user = NULL;
    int count = 0;

    cJSON_ArrayForEach(user, field(status, NULL, "users"))
    {
        const struct row row = {user, device_us_since(user, earlier)};

        if (count < USERS_MAX && (row.device_us > 0 || field_number(user, NULL, "recent") > 0))
            rows[count++] = row;
    }
    if (count == 0)
        return 0;
    qsort(rows, (size_t)count, sizeof *rows, compare);
    printf("\nUSER                DEVICE s  SHARE  WAIT P50 us  WAIT P99 us\n");
    for (int i = 0; i < count && i < rows_max; i++)
        print_row(&rows[i], total_us);
    if (count <= rows_max)
        return 2 + count;
    printf("and %d more\n", count - rows_max);
    return 3 + rows_max;
}
