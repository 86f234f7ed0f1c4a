#include "daemon/supervisor/commands/choice.h"

#include <stdio.h>
#include <string.h>

enum status request_get_choice(const cJSON *request, const char *key, const char *const *names,
                               enum status refusal, uint32_t *index, struct error *error)
{
    const char *text = names[0];
    char list[MESSAGE_BYTES] = "";

    if (json_get_string(request, key, false, &text, error))
        return error_status(error);
    for (*index = 0; names[*index]; (*index)++)
        if (strcmp(text, names[*index]) == 0)
            return STATUS_OK;
    for (unsigned i = 0; names[i]; i++)
        (void)snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s",
                       i == 0         ? ""
                       : names[i + 1] ? ", "
                                      : " or ",
                       names[i]);
    return failure(error, refusal, "\"%s\" must be %s, not \"%.40s\"", key, list, text);
}
