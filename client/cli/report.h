/* Reading the daemon's reports. A NULL group is the top level, and what is absent reads as none. */
#ifndef CLIENT_CLI_REPORT_H
#define CLIENT_CLI_REPORT_H

#include <cjson/cJSON.h>
#include <cubatch.h>

const cJSON *field(const cJSON *report, const char *group, const char *name);
double field_number(const cJSON *report, const char *group, const char *name);
double field_mebibytes(const cJSON *report, const char *group, const char *name);
const char *field_text(const cJSON *report, const char *name);

/* `ask` is such as cubatch_daemon_status. Complains and returns NULL if it fails. */
cJSON *fetch_report(cubatch *gpu, int (*ask)(cubatch *gpu, char **json));

#endif
