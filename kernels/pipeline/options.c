#include "kernels/pipeline/options.h"

#include "kernels/steps/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
/* These separate a list of numbers. A comma can reach here only in a job's parameter. */
#define LIST_SEPARATORS "/,"
#define CORNER_MAX 9999999U

char *trim(char *text)
{
    text += strspn(text, SPACES);
    for (size_t length = strlen(text); length && strchr(SPACES, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

enum status check_identifier(const char *what, const char *name, struct error *error)
{
    if (!strspn(name, LETTERS) || name[strspn(name, LETTERS DIGITS "-")] ||
        strlen(name) > LABEL_BYTES_MAX)
        return failure(
            error, STATUS_BAD_PIPELINE,
            "\"%.40s\" cannot name a %s: use up to %u letters, digits, _ and -, and start "
            "with a letter",
            name, what, LABEL_BYTES_MAX);
    return STATUS_OK;
}

/* The daemon stays in the C locale, so the decimal mark is a point. */
static enum status parse_number(const struct option_spec *spec, const char *text, double *number,
                                struct error *error)
{
    const bool is_whole = spec->type == OPTION_INTEGER || spec->type == OPTION_CHOICE;
    char *end = NULL;

    *number = strtod(text, &end);
    if (spec->most == 0) {
        if (*end || !isfinite(spec->type == OPTION_FLOAT32 ? (float)*number : *number))
            return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not a finite number", text);
    } else if (*end || !(*number >= spec->least && *number <= spec->most) ||
               (is_whole && *number != floor(*number))) {
        return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not a %snumber from %.0f to %.0f",
                       text, is_whole ? "whole " : "", spec->least, spec->most);
    }
    if ((spec->flags & OPTION_ODD) && fmod(*number, 2) == 0)
        return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is even, and the %s must be odd",
                       text, spec->name);
    return STATUS_OK;
}

static enum status parse_choice(const struct option_spec *spec, const char *text,
                                struct option_value *value, struct error *error)
{
    if (spec->most > 0 && strspn(text, DIGITS))
        return parse_number(spec, text, &value->number, error);
    for (value->choice = 0; spec->choices[value->choice]; value->choice++)
        if (strcasecmp(text, spec->choices[value->choice]) == 0)
            return STATUS_OK;
    return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not one of the choices", text);
}

static enum status parse_colours(const struct option_spec *spec, const char *text,
                                 struct colours *colours, struct error *error)
{
    const char *rest = text;
    unsigned count = 0;
    bool valid = true;
    bool has_zero = false;

    for (bool more = true; more && valid; count++) {
        char *end = NULL;
        const float value = (float)strtod(rest, &end);

        more = *end && strchr(LIST_SEPARATORS, *end);
        valid = count < 3 && end != rest && isfinite(value) && (more || !*end);
        has_zero |= value == 0;
        for (unsigned i = count; i < 3; i++)
            colours->values[i] = value;
        rest = end + more;
    }
    if (!valid || count == 2)
        return failure(
            error, STATUS_BAD_PIPELINE,
            "%s must be one finite number or three, as in 0.485/0.456/0.406, not \"%.40s\"",
            spec->name, text);
    if (has_zero && (spec->flags & OPTION_NONZERO))
        return failure(error, STATUS_BAD_PIPELINE, "%s cannot be 0", spec->name);
    colours->are_separate = count == 3;
    return STATUS_OK;
}

static enum status parse_interval(const struct option_spec *spec, const char *text,
                                  struct interval *interval, struct error *error)
{
    const char *last = text;
    char *end = NULL;

    interval->low = interval->high = strtod(text, &end);
    interval->is_pair = end != text && *end && strchr(LIST_SEPARATORS, *end);
    if (interval->is_pair) {
        last = end + 1;
        interval->high = strtod(last, &end);
    }
    if (end == last || *end || !(interval->low >= spec->least && interval->high <= spec->most))
        return failure(error, STATUS_BAD_PIPELINE,
                       "the %s is one number or MIN/MAX, from %g to %g, not \"%.40s\"", spec->name,
                       spec->least, spec->most, text);
    if (interval->low > interval->high)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the %s \"%.40s\" is MIN/MAX, so the smaller number comes first", spec->name,
                       text);
    return STATUS_OK;
}

/* Up to four whole numbers, and what stood between them, with '/' for any separator of a list. */
struct integers {
    uint32_t values[4];
    char separators[4];
};

static bool split_integers(const char *text, struct integers *list)
{
    *list = (struct integers){0};
    for (unsigned i = 0; i < 4; i++) {
        const char *start = text;

        for (; *text >= '0' && *text <= '9' && list->values[i] <= CORNER_MAX; text++)
            list->values[i] = list->values[i] * 10 + (uint32_t)(*text - '0');
        if (text == start || list->values[i] > CORNER_MAX)
            return false;
        /* Boxes that come from a detector are often whole numbers written as floats. */
        if (*text == '.')
            text += 1 + strspn(text + 1, "0");
        if (!*text || i == 3)
            break;
        list->separators[i] = (char)(strchr(LIST_SEPARATORS, *text) ? '/'
                                     : *text == 'X'                 ? 'x'
                                                                    : *text);
        text++;
        if (list->separators[i] == '/')
            text += strspn(text, SPACES);
    }
    return !*text;
}

static enum status parse_rectangle(enum option_type type, const char *text, struct rectangle *box,
                                   struct error *error)
{
    struct integers list;
    const uint32_t *values = list.values;
    bool valid = split_integers(text, &list);

    if (strcmp(list.separators, "x") == 0 || strcmp(list.separators, "/") == 0)
        *box = (struct rectangle){.width = values[0], .height = values[1]};
    else if (type == OPTION_RECTANGLE && strcmp(list.separators, "x++") == 0)
        *box = (struct rectangle){values[0], values[1], values[2], values[3], true};
    else if (type == OPTION_RECTANGLE && strcmp(list.separators, "///") == 0)
        *box = (struct rectangle){values[2], values[3], values[0], values[1], true};
    else if (type == OPTION_SIZE_OR_SIDE && !list.separators[0])
        *box = (struct rectangle){.width = values[0]};
    else
        valid = false;

    if (valid && box->width && (box->height || !list.separators[0]) &&
        max_u64(box->width, box->height) <= DIMENSION_MAX)
        return STATUS_OK;
    if (type == OPTION_RECTANGLE)
        return failure(error, STATUS_BAD_PIPELINE,
                       "\"%.40s\" is not a rectangle such as 640x360+0+60 or X/Y/W/H, in whole "
                       "numbers with sides of 1 or more",
                       text);
    return failure(error, STATUS_BAD_PIPELINE,
                   "\"%.40s\" is not a size such as 640x360, with sides of 1 to %u", text,
                   DIMENSION_MAX);
}

enum status option_parse(const struct option_spec *spec, const char *text,
                         struct option_value *value, struct error *error)
{
    *value = (struct option_value){.is_given = true};
    if (!*text)
        return failure(error, STATUS_BAD_PIPELINE, "the %s is empty", spec->name);
    switch (spec->type) {
    case OPTION_CHOICE:
        return parse_choice(spec, text, value, error);
    case OPTION_COLOURS:
        return parse_colours(spec, text, &value->colours, error);
    case OPTION_SIZE:
    case OPTION_SIZE_OR_SIDE:
    case OPTION_RECTANGLE:
        return parse_rectangle(spec->type, text, &value->rectangle, error);
    case OPTION_INTERVAL:
        return parse_interval(spec, text, &value->interval, error);
    case OPTION_MATRIX:
        value->matrix = text;
        return matrix_check(text, error);
    case OPTION_POINTS:
        return points_parse(spec, text, &value->points, error);
    case OPTION_NAME:
        value->name = text;
        if ((double)strlen(text) > spec->most)
            return failure(error, STATUS_BAD_PIPELINE, "the %s is too long", spec->name);
        return STATUS_OK;
    default:
        return parse_number(spec, text, &value->number, error);
    }
}
