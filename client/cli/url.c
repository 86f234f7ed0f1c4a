#include "client/cli/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define SEPARATOR "://"
#define HIDDEN "***"
#define FILE_NAME_BYTES_MAX 160U

size_t url_scheme_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("+-.", text[length])))
        length++;
    return isalpha((unsigned char)*text) &&
                   strncmp(text + length, SEPARATOR, strlen(SEPARATOR)) == 0
               ? length
               : 0;
}

bool is_url(const char *argument)
{
    struct stat file;

    return url_scheme_length(argument) && lstat(argument, &file) < 0;
}

/* `sign` is an equals sign in the URL. */
static bool names_secret(const char *url, const char *sign)
{
    static const char *const words[] = {"pass", "pw",   "pas", "token", "key",
                                        "auth", "cred", "sig", "secret"};
    const char *name = sign;

    while (name > url && (isalnum((unsigned char)name[-1]) || strchr("_-", name[-1])))
        name--;
    for (; name < sign; name++)
        for (size_t i = 0; i < sizeof words / sizeof words[0]; i++)
            if (strncasecmp(name, words[i], strlen(words[i])) == 0)
                return true;
    return false;
}

char *url_hide_secrets(const char *url)
{
    const size_t length = strlen(url);
    const char *authority = url + url_scheme_length(url) + strlen(SEPARATOR);
    /* Users do not always escape a slash or an @ in a password, so it ends at the last @. */
    const char *at = strrchr(authority, '@');
    const char *colon = at ? memchr(authority, ':', (size_t)(at - authority)) : NULL;
    char *shown = malloc(length * sizeof HIDDEN + 1);
    char *out = shown;
    const char *secret_end = url;
    bool was_hidden = false;

    if (!shown)
        return NULL;
    for (const char *c = url; *c; c++) {
        const bool is_hidden = c < secret_end || (colon && c > colon && c < at);

        if (!is_hidden)
            *out++ = *c;
        else if (!was_hidden)
            out = stpcpy(out, HIDDEN);
        was_hidden = is_hidden;
        if (*c == '=' && names_secret(url, c))
            secret_end = c + strcspn(c, "&");
    }
    *out = '\0';
    return shown;
}

char *url_file_name(const char *shown)
{
    const char *at = strrchr(shown, '@');
    const char *rest = at ? at + 1 : shown + url_scheme_length(shown) + strlen(SEPARATOR);
    char name[FILE_NAME_BYTES_MAX + 1];
    size_t length = 0;

    for (; *rest && length < FILE_NAME_BYTES_MAX; rest++) {
        if (isalnum((unsigned char)*rest) || (length && strchr(".-", *rest)))
            name[length++] = *rest;
        else if (length && name[length - 1] != '_')
            name[length++] = '_';
    }
    length -= length && name[length - 1] == '_';
    return length ? strndup(name, length) : strdup("stream");
}
