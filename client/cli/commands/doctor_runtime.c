#include "client/cli/commands/doctor_runtime.h"

#include "client/cli/report.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CONFIG "/etc/cubatch/cubatch.json"

/* Returns false if there is no such file to read. A fault in it is for cubatchd to report. */
static bool read_setting(const char *config, char path[PATH_MAX])
{
    FILE *file = fopen(config, "re");
    char *text = NULL;
    size_t size = 0;

    if (!file)
        return false;

    cJSON *settings = getdelim(&text, &size, '\0', file) > 0 ? cJSON_Parse(text) : NULL;
    const char *setting = cJSON_GetStringValue(field(settings, NULL, "onnxruntime"));

    (void)snprintf(path, PATH_MAX, "%s", setting ? setting : "");
    cJSON_Delete(settings);
    free(text);
    (void)fclose(file);
    return true;
}

/* PREFIX/bin/cubatch is installed with PREFIX/etc, unless the prefix is /usr. */
void runtime_find_configured(char path[PATH_MAX])
{
    const char *named = getenv("CUBATCH_ONNXRUNTIME");
    char config[PATH_MAX + sizeof "/.." CONFIG] = "";
    char *slash = readlink("/proc/self/exe", config, PATH_MAX) > 0 ? strrchr(config, '/') : NULL;

    (void)snprintf(path, PATH_MAX, "%s", named ? named : "");
    if (slash)
        memcpy(slash, "/.." CONFIG, sizeof "/.." CONFIG);
    if (!*path && !(slash && read_setting(config, path)))
        (void)read_setting(CONFIG, path);
}
