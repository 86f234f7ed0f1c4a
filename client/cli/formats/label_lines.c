#include "client/cli/formats/label_lines.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t"
#define DIGITS "0123456789"
#define INDEX_DIGITS_MAX 9U
#define USE_JSON "if it is a label, give the labels as a JSON list"

/* Text that was copied from a web page has no-break spaces. */
static void make_spaces_plain(char *text)
{
    char *out = text;

    for (; *text; text++, out++) {
        const bool is_no_break = text[0] == '\xC2' && text[1] == '\xA0';

        text += is_no_break;
        *out = *text;
        if (is_no_break)
            *out = ' ';
    }
    *out = '\0';
}

static char *trim(char *text)
{
    size_t length = strlen(text += strspn(text, BLANKS));

    while (length && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* A line ends with LF, CRLF or CR. Blank lines at the end of the text do not count. */
static bool split(char *text, struct label_line **lines, size_t *count, struct problem *problem)
{
    size_t most = 1;

    for (const char *end = text; (end = strpbrk(end, "\r\n")); end++)
        most++;
    *lines = calloc(most, sizeof **lines);
    if (!*lines)
        return fail(problem, "out of memory");
    for (*count = 0; text[strspn(text, BLANKS "\r\n")]; ++*count) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');

        *end = '\0';
        (*lines)[*count] = (struct label_line){*count, trim(text)};
        text = next;
    }
    return true;
}

static bool is_heading(const char *text)
{
    static const char *const headings[] = {
        "label",    "labels",     "class",      "classes",     "name",       "names",
        "category", "categories", "class_name", "class_names", "class name", "class names"};
    const size_t length = strlen(text);

    for (size_t i = 0; i < sizeof headings / sizeof headings[0]; i++)
        if (strcasecmp(text, headings[i]) == 0)
            return true;
    return (length > 1 && text[length - 1] == ':') || strncasecmp(text, "sep=", 4) == 0;
}

static bool check_line(const char *path, const char *text, size_t number, struct problem *problem)
{
    if (!*text)
        return fail(problem,
                    "line %zu of %s is blank: remove it, or if it stands for a class, give that a "
                    "name",
                    number, path);
    if ((text[0] == '#' && text[1]) || strncmp(text, "// ", 3) == 0)
        return fail(problem, "line %zu of %s looks like a comment: remove it, or " USE_JSON, number,
                    path);
    if (number == 1 && is_heading(text))
        return fail(problem,
                    "line 1 of %s, \"%.40s\", looks like a heading: remove it, or " USE_JSON, path,
                    text);
    for (; *text; text++)
        if ((unsigned char)*text < ' ' && *text != '\t')
            return fail(problem, "line %zu of %s has the control character %d: remove it", number,
                        path, *text);
    return true;
}

/* Returns the label of a line such as "0: cat", "0,cat", "0. cat" or "0 cat", or NULL if the line
 * has no number. With only a space, as in "20 km/h", the number may be part of the label. */
static char *after_number(char *text, bool *is_certain)
{
    const size_t digits = strspn(text, DIGITS);
    char *rest = text + digits + strspn(text + digits, BLANKS);

    if (digits == 0 || digits > INDEX_DIGITS_MAX || !*rest)
        return NULL;
    *is_certain = strchr(":,;=|)", *rest) || (*rest == '.' && rest[1] && strchr(BLANKS, rest[1]));
    if (!*is_certain)
        return rest > text + digits ? rest : NULL;
    rest += 1 + strspn(rest + 1, BLANKS);
    return *rest ? rest : NULL;
}

/* If most lines have a number, this takes each line's index from it. */
static bool take_numbers(const char *path, struct label_line *lines, size_t count,
                         struct problem *problem)
{
    size_t numbered = 0;
    size_t first_plain = count;
    uint64_t least = UINT64_MAX;
    bool are_certain = true;
    bool is_certain = false;

    for (size_t i = count; i-- > 0;) {
        if (!after_number(lines[i].text, &is_certain)) {
            first_plain = i;
            continue;
        }

        const uint64_t index = strtoull(lines[i].text, NULL, 10);
        numbered++;
        are_certain &= is_certain;
        least = index < least ? index : least;
    }
    if (2 * numbered <= count || (!are_certain && least > 1))
        return true;
    if (first_plain < count)
        return fail(problem,
                    "line %zu of %s has no number, and most lines have one: remove or number it, "
                    "or give the labels as a JSON list",
                    first_plain + 1, path);
    if (least > 0)
        return fail(problem,
                    "the lines of %s are numbered from %" PRIu64 ", and an index counts from 0: "
                    "add a line for 0, renumber them, or give the labels as a JSON list",
                    path, least);
    for (size_t i = 0; i < count; i++) {
        char *label = after_number(lines[i].text, &is_certain);

        if (label)
            lines[i] = (struct label_line){strtoull(lines[i].text, NULL, 10), label};
    }
    return true;
}

/* A spreadsheet puts quotes round a label that has a comma, and doubles the quotes in it. */
static void unquote(char *text)
{
    const size_t length = strlen(text);
    const char quote = text[0];
    char *out = text;

    if (length < 3 || (quote != '"' && quote != '\'') || text[length - 1] != quote)
        return;
    for (size_t i = 1; i < length - 1; i += text[i] == quote && text[i + 1] == quote ? 2 : 1)
        *out++ = text[i];
    *out = '\0';
}

bool label_lines_parse(const char *path, char *text, struct label_line **lines, size_t *count,
                       struct problem *problem)
{
    make_spaces_plain(text);
    if (!split(text, lines, count, problem))
        return false;
    for (size_t i = 0; i < *count; i++)
        if (!check_line(path, (*lines)[i].text, i + 1, problem))
            return false;
    if (!take_numbers(path, *lines, *count, problem))
        return false;
    for (size_t i = 0; i < *count; i++) {
        if (*count == 1 && strpbrk((*lines)[i].text, ",;\t"))
            return fail(problem, "%s has a list on one line: put each label on a line of its own",
                        path);
        unquote((*lines)[i].text);
    }
    return true;
}
