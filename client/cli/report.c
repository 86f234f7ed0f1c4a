#include "client/cli/report.h"

#include "client/cli/errors.h"

#include <stdlib.h>

const cJSON *field(const cJSON *report, const char *group, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(
        group ? cJSON_GetObjectItemCaseSensitive(report, group) : report, name);
}

double field_number(const cJSON *report, const char *group, const char *name)
{
    const cJSON *item = field(report, group, name);

    return cJSON_IsNumber(item) ? item->valuedouble : cJSON_IsTrue(item);
}

double field_mebibytes(const cJSON *report, const char *group, const char *name)
{
    return field_number(report, group, name) / (1 << 20);
}

const char *field_text(const cJSON *report, const char *name)
{
    const cJSON *item = field(report, NULL, name);

    return cJSON_IsString(item) ? item->valuestring : "?";
}

cJSON *fetch_report(cubatch *gpu, int (*ask)(cubatch *gpu, char **json))
{
    char *json = NULL;

    if (ask(gpu, &json)) {
        print_error("%s", cubatch_last_error());
        return NULL;
    }

    cJSON *report = cJSON_Parse(json);
    free(json);
    if (!report)
        print_error("out of memory");
    return report;
}
