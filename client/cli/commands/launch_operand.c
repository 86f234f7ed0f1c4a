#include "client/cli/commands/launch_operand.h"

#include "client/cli/paths.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    char kind;
    unsigned bytes;
} types[] = {
    {"i8", 'i', 1},  {"i16", 'i', 2}, {"i32", 'i', 4},   {"i64", 'i', 8},    {"u8", 'u', 1},
    {"u16", 'u', 2}, {"u32", 'u', 4}, {"u64", 'u', 8},   {"f16", 'f', 2},    {"f32", 'f', 4},
    {"f64", 'f', 8}, {"int", 'i', 4}, {"float", 'f', 4}, {"double", 'f', 8}, {"bool", 'b', 1},
};

static bool parse_type(const char *text, size_t length, struct array *array)
{
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
        if (strlen(types[i].name) == length && strncasecmp(text, types[i].name, length) == 0) {
            array->kind = types[i].kind;
            array->item_bytes = types[i].bytes;
            return true;
        }
    }
    return false;
}

static bool parse_shape(const char *text, size_t length, struct array *array)
{
    for (const char *end = text + length;
         array->rank < NPY_RANK_MAX && *text >= '0' && *text <= '9';) {
        char *after = NULL;

        array->shape[array->rank++] = strtoull(text, &after, 10);
        if (after == end || *after != 'x')
            return after == end;
        text = after + 1;
    }
    return false;
}

/* `text` is what follows "out". */
static bool parse_output(struct operand *operand, const char *text, struct problem *problem)
{
    operand->kind = CUBATCH_OUT;
    while (*text == ':') {
        const size_t length = strcspn(++text, ":=");

        if (!parse_type(text, length, &operand->array) &&
            (operand->has_shape ||
             !(operand->has_shape = parse_shape(text, length, &operand->array))))
            return fail(problem,
                        "in %s, \"%.*s\" is not a type such as f32 or a shape such as 100x3",
                        operand->text, (int)length, text);
        text += length;
    }
    operand->output = text + 1;
    return (*text == '=' && has_extension(operand->output, ".npy")) ||
           fail(problem, "%s names no .npy file to write, as out=y.npy does", operand->text);
}

bool operand_parse(struct operand *operand, const char *text, struct problem *problem)
{
    const char *between = strcasestr(text, ".npy=");
    const size_t head = strcspn(text, "=");

    *operand = (struct operand){.text = text, .kind = CUBATCH_IN, .file.fd = -1};
    if (strcmp(text, "null") == 0)
        return true;
    if (strncmp(text, "out=", 4) == 0 || strncmp(text, "out:", 4) == 0)
        return parse_output(operand, text + 3, problem);
    if (text[head] && parse_type(text, head, &operand->array)) {
        operand->kind = CUBATCH_VALUE;
        operand->number = text + head + 1;
        return true;
    }
    if (!has_extension(text, ".npy"))
        return fail(problem,
                    "%s is not an argument: give a .npy file, out=FILE.npy, or a number with "
                    "its type, such as f32=2.5 or i32=len",
                    text);
    if (between) {
        operand->kind = CUBATCH_IN_OUT;
        operand->output = between + strlen(".npy=");
    }
    return snprintf(operand->input, sizeof operand->input, "%.*s",
                    (int)(between ? (size_t)(between - text) + strlen(".npy") : strlen(text)),
                    text) < PATH_MAX ||
           fail(problem, "the name %.40s... is too long", text);
}

static bool parse_float(struct operand *operand, const char *text)
{
    char *end = NULL;
    const double wide = strtod(text, &end);
    const float narrow = strtof(text, NULL);

    if (operand->array.item_bytes == sizeof wide)
        memcpy(&operand->value, &wide, sizeof wide);
    else
        memcpy(&operand->value, &narrow, sizeof narrow);
    return end != text && !*end &&
           (!isinf(operand->array.item_bytes == sizeof wide ? wide : narrow) ||
            strcasestr(text, "inf"));
}

/* Every CUDA host is little-endian, so the first bytes of `value` hold a narrower integer. */
static bool parse_integer(struct operand *operand, const char *text)
{
    const bool is_signed = operand->array.kind == 'i';
    const bool negative = *text == '-';
    const char *digits = text + (negative || *text == '+');
    const unsigned bits =
        operand->array.kind == 'b' ? 1 : 8 * operand->array.item_bytes - is_signed;
    const uint64_t most = UINT64_MAX >> (64 - bits);
    char *end = NULL;

    errno = 0;

    const uint64_t size = strtoull(digits, &end, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
    operand->value = negative ? -size : size;
    return *digits >= '0' && *digits <= '9' && !*end && !errno &&
           size <= (negative ? is_signed * (most + 1) : most);
}

bool operand_complete(struct operand *operand, const struct array *first, struct problem *problem)
{
    struct array *array = &operand->array;
    const bool is_length = operand->number && strcmp(operand->number, "len") == 0;
    char length[32] = "";

    if (!first && (is_length ||
                   (operand->kind == CUBATCH_OUT && (!array->item_bytes || !operand->has_shape))))
        return fail(problem, "%s takes after the first input, and there is none%s", operand->text,
                    is_length ? "" : ": write it as out:f32:100x3=FILE.npy");
    if (first && operand->kind == CUBATCH_OUT && !array->item_bytes) {
        array->kind = first->kind;
        array->item_bytes = first->item_bytes;
    }
    if (first && operand->kind == CUBATCH_OUT && !operand->has_shape) {
        array->rank = first->rank;
        memcpy(array->shape, first->shape, sizeof array->shape);
    }
    if (!operand->number)
        return array_bytes(array) != UINT64_MAX ||
               fail(problem, "%s is larger than any memory", operand->text);
    if (array->kind == 'f' && array->item_bytes == 2)
        return fail(problem, "%s: give a half's bits, as in u16=0x3C00", operand->text);
    if (is_length)
        (void)snprintf(length, sizeof length, "%" PRIu64, array_bytes(first) / first->item_bytes);
    return (array->kind == 'f' ? parse_float
                               : parse_integer)(operand, is_length ? length : operand->number) ||
           fail(problem, "in %s, %s is not a number that the type holds", operand->text,
                is_length ? length : operand->number);
}
