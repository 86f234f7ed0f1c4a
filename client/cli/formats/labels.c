#include "client/cli/formats/labels.h"

#include "client/cli/formats/label_lines.h"
#include "client/cli/formats/quote.h"
#include "client/cli/formats/source.h"
#include "client/cli/paths.h"
#include "proto/bounds.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILE_MEBIBYTES_MAX 16U
#define SPACES " \t\r\n"
#define UTF8_MARK "\xEF\xBB\xBF"
#define INDEX_KEY "\"index\":"

static size_t line_at(const char *text, const char *place)
{
    size_t line = 1;

    for (; text < place; text++)
        line += *text == '\n';
    return line;
}

/* A byte order mark names the encoding, which is otherwise UTF-8. The caller frees `text`. */
static bool decode_text(const struct source *source, char **text, struct problem *problem)
{
    char *in = source->buffer;
    size_t left = source->end;
    size_t room = 2 * left;
    const bool is_wide =
        left >= 2 && (memcmp(in, "\xFF\xFE", 2) == 0 || memcmp(in, "\xFE\xFF", 2) == 0);
    const char *encoding = is_wide ? "UTF-16" : "UTF-8";
    char *out = *text = calloc(room + 1, 1);

    if (!out)
        return fail(problem, "out of memory");

    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return fail(problem, "cannot read the %s of %s: %s", encoding, source->name,
                    strerror(errno));
    const bool converted = iconv(converter, &in, &left, &out, &room) != (size_t)-1;
    iconv_close(converter);
    if (converted && *text + strlen(*text) == out)
        return true;
    return fail(problem, "line %zu of %s is not %s text: save the file as UTF-8",
                line_at(*text, *text + strlen(*text)), source->name, encoding);
}

static bool read_text(const char *path, char **text, struct problem *problem)
{
    struct source source;
    const bool read = source_open(&source, path, problem) &&
                      source_peek(&source, FILE_MEBIBYTES_MAX * MIB + 1, problem) &&
                      (source.end <= FILE_MEBIBYTES_MAX * MIB ||
                       fail(problem, "%s is larger than %u MiB, which is too large for --labels",
                            path, FILE_MEBIBYTES_MAX)) &&
                      decode_text(&source, text, problem);

    source_close(&source);
    return read;
}

static bool make_room(struct labels *labels, size_t count, struct problem *problem)
{
    if (count == 0)
        return fail(problem, "%s has no labels: put one on each line", labels->path);
    labels->entries = calloc(count, sizeof *labels->entries);
    return labels->entries || fail(problem, "out of memory");
}

static bool add(struct labels *labels, uint64_t index, const char *text, struct problem *problem)
{
    struct label *label = &labels->entries[labels->count++];

    *label = (struct label){index, quote_for_json(text)};
    return label->quoted || fail(problem, "out of memory");
}

static bool read_lines(struct labels *labels, char *text, struct problem *problem)
{
    struct label_line *lines = NULL;
    size_t count = 0;
    bool ok = label_lines_parse(labels->path, text, &lines, &count, problem) &&
              make_room(labels, count, problem);

    for (size_t i = 0; i < count && ok; i++)
        ok = add(labels, lines[i].index, lines[i].text, problem);
    free(lines);
    return ok;
}

/* `list` is an array of labels, or an object whose keys are indices. */
static bool add_json_list(struct labels *labels, const cJSON *list, bool needs_zero,
                          struct problem *problem)
{
    if (!make_room(labels, (size_t)cJSON_GetArraySize(list), problem))
        return false;
    for (const cJSON *item = list->child; item; item = item->next) {
        const char *key = item->string;

        if (key && (!*key || key[strspn(key, "0123456789")]))
            return fail(problem,
                        "%s has the key \"%.40s\", which is not an index: give a list of labels, "
                        "an object such as {\"0\":\"cat\"}, or a config.json with id2label",
                        labels->path, key);

        const uint64_t index = key ? strtoull(key, NULL, 10) : labels->count;
        if (!cJSON_IsString(item))
            return fail(problem, "in %s, the label for index %" PRIu64 " is not a string",
                        labels->path, index);
        if (!add(labels, index, item->valuestring, problem))
            return false;
        needs_zero &= index > 0;
    }
    return !needs_zero ||
           fail(problem,
                "%s has no key \"0\", and an index counts from 0: add it, or renumber them",
                labels->path);
}

static bool read_json(struct labels *labels, const char *text, struct problem *problem)
{
    const char *end = text;
    cJSON *json = cJSON_ParseWithOpts(text, &end, true);
    const cJSON *named = cJSON_GetObjectItemCaseSensitive(json, "id2label");
    const bool ok = json ? add_json_list(labels, named ? named : json, !named, problem)
                         : fail(problem,
                                "%s is not valid JSON at line %zu: correct it, or put one label on "
                                "each line of a text file",
                                labels->path, line_at(text, end));

    cJSON_Delete(json);
    return ok;
}

/* A plain list may start with a label such as [PAD]. */
static bool is_json(const char *path, const char *text)
{
    text += strspn(text, SPACES);
    return has_extension(path, ".json") || *text == '{' ||
           (*text == '[' && text[1] && strchr(SPACES "\"'[]{", text[1]));
}

static int compare_labels(const void *first, const void *second)
{
    const struct label *a = first;
    const struct label *b = second;

    return (a->index > b->index) - (a->index < b->index);
}

static bool parse(struct labels *labels, char *text, struct problem *problem)
{
    while (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
        text += strlen(UTF8_MARK);
    if (!(is_json(labels->path, text) ? read_json(labels, text, problem)
                                      : read_lines(labels, text, problem)))
        return false;
    qsort(labels->entries, labels->count, sizeof *labels->entries, compare_labels);
    for (size_t i = 1; i < labels->count; i++)
        if (labels->entries[i - 1].index == labels->entries[i].index)
            return fail(problem, "%s has two labels for index %" PRIu64 ": keep one", labels->path,
                        labels->entries[i].index);
    return true;
}

bool labels_read(struct labels *labels, struct problem *problem)
{
    char *text = NULL;
    const bool ok = read_text(labels->path, &text, problem) && parse(labels, text, problem);

    free(text);
    return ok;
}

void labels_clear(struct labels *labels)
{
    for (size_t i = 0; i < labels->count; i++)
        free(labels->entries[i].quoted);
    free(labels->entries);
}

/* `number` is the index's `length` characters in the JSON. */
static const char *find(struct labels *labels, const char *number, int length,
                        const char *quoted_input)
{
    char *end = NULL;
    const struct label key = {strtoull(number, &end, 10), NULL};
    const struct label *label =
        *number == '-' || end != number + length
            ? NULL
            : bsearch(&key, labels->entries, labels->count, sizeof key, compare_labels);

    /* An index that is null has no value, and so nothing is missing. */
    if (!label && *number != 'n' && !atomic_exchange(&labels->has_missed, true))
        print_error("%s has the index %.*s, which is not among the %zu labels of %s, so its label "
                    "is null: check that the labels are for these classes",
                    quoted_input, length, number, labels->count, labels->path);
    return label ? label->quoted : "null";
}

/* A record's only strings are its keys, so a search of the text is exact. It also leaves each
 * number as it was written. */
char *labels_insert(struct labels *labels, const char *json, const char *quoted_input)
{
    char *result = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&result, &size);
    bool written = true;

    if (!stream)
        return NULL;
    for (const char *key = NULL; (key = strstr(json, INDEX_KEY));) {
        const char *number = key + strlen(INDEX_KEY);
        const int length = (int)strcspn(number, ",}");

        written &= fprintf(stream, "%.*s,\"label\":%s", (int)(number + length - json), json,
                           find(labels, number, length, quoted_input)) >= 0;
        json = number + length;
    }
    written &= fputs(json, stream) >= 0;
    if (fclose(stream) == 0 && written)
        return result;
    free(result);
    return NULL;
}
