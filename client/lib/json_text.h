/* Text in JSON, and JSON as text. */
#ifndef CLIENT_LIB_JSON_TEXT_H
#define CLIENT_LIB_JSON_TEXT_H

#include "proto/util/json.h"

#include <string.h>

/* Turns `value` into one line with no newline, and frees it. A NULL `value` means that memory ran
 * out. The caller frees the text with free(). */
static inline enum status json_text(cJSON *value, char **text, struct error *error)
{
    size_t length = 0;

    *text = value ? json_print_line(value, &length) : NULL;
    cJSON_Delete(value);
    if (!*text)
        return failure_memory(error);
    (*text)[length - 1] = '\0';
    return STATUS_OK;
}

/* `list` may be NULL. */
static inline bool json_lists_string(const cJSON *list, const char *text)
{
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        if (cJSON_IsString(item) && strcmp(item->valuestring, text) == 0)
            return true;
    return false;
}

#endif
