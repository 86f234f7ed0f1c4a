#include "proto/named_arrays.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_BYTES (MODEL_PORT_NAME_MAX + 24 * (RANK_MAX + 2))

static enum status check_name(const char *name, struct error *error)
{
    if (!*name || strlen(name) > MODEL_PORT_NAME_MAX || strchr(name, '\n'))
        return failure(error, STATUS_BAD_ARGUMENT,
                       "an array's name is one line of 1 to %u bytes, which \"%.40s\" is not",
                       MODEL_PORT_NAME_MAX, name);
    return STATUS_OK;
}

enum status named_array_append(char set[PARAMETER_TEXT_MAX + 1], size_t *length, const char *name,
                               const struct shape *shape, uint64_t offset, struct error *error)
{
    char line[LINE_BYTES];

    if (check_name(name, error))
        return error_status(error);

    size_t used = (size_t)snprintf(line, sizeof line, "%c%s %s", NAMED_ARRAY_MARK,
                                   type_infos[shape->type].name, shape->rank ? "" : "-");
    for (unsigned i = 0; i < shape->rank; i++)
        used += (size_t)snprintf(line + used, sizeof line - used, "%s%" PRIu64, i ? "x" : "",
                                 shape->dimensions[i]);
    used += (size_t)snprintf(line + used, sizeof line - used, " %" PRIu64 " %s\n", offset, name);
    if (*length + used > PARAMETER_TEXT_MAX)
        return failure(error, STATUS_LIMIT, "an item's parameters are longer than %u bytes",
                       PARAMETER_TEXT_MAX);
    memcpy(set + *length, line, used + 1);
    *length += used;
    return STATUS_OK;
}

/* A number that is too large comes out as UINT64_MAX, which no size or offset may be. */
static bool read_number(const char *text, uint64_t *number)
{
    char *end = NULL;

    *number = text && isdigit((unsigned char)*text) ? strtoull(text, &end, 10) : 0;
    return end && !*end;
}

/* `line` starts after the mark, and is cut up. */
static enum status read_line(struct named_array *array, char *line, struct error *error)
{
    const enum element_type type = type_from_name(strsep(&line, " "));
    char *sizes = strsep(&line, " ");
    bool is_sound = read_number(strsep(&line, " "), &array->offset) && line && type < TYPE_COUNT;
    uint64_t dimensions[RANK_MAX + 1];
    unsigned rank = 0;

    for (sizes = is_sound && strcmp(sizes, "-") != 0 ? sizes : NULL; sizes && rank <= RANK_MAX;)
        is_sound &= read_number(strsep(&sizes, "x"), &dimensions[rank++]);
    if (!is_sound)
        return failure(error, STATUS_BAD_ARGUMENT,
                       "a named array is described as =TYPE DIMENSIONS OFFSET NAME, such as "
                       "\"=i64 1x128 0 input_ids\"");
    if (check_name(line, error))
        return error_status(error);
    memcpy(array->name, line, strlen(line) + 1);
    return shape_of_array(&array->shape, type, rank, dimensions, error);
}

static enum status check_place(const struct named_arrays *arrays, const struct named_array *array,
                               uint64_t item_bytes, struct error *error)
{
    for (const struct named_array *other = arrays->arrays; other < array; other++)
        if (strcmp(other->name, array->name) == 0)
            return failure(error, STATUS_BAD_ARGUMENT, "the array \"%.40s\" is given twice",
                           array->name);
    if (array->offset % type_infos[array->shape.type].bytes)
        return failure(error, STATUS_BAD_SHAPE,
                       "the array \"%.40s\" starts at byte %" PRIu64
                       ", which is not a multiple of its element's size",
                       array->name, array->offset);
    if (array->offset > item_bytes || array->shape.size > item_bytes - array->offset)
        return failure(error, STATUS_BAD_SHAPE,
                       "the array \"%.40s\" is outside its item: %" PRIu64
                       " bytes at offset %" PRIu64 ", in an item of %" PRIu64,
                       array->name, array->shape.size, array->offset, item_bytes);
    return STATUS_OK;
}

enum status named_arrays_read(struct named_arrays *arrays, const char *set, uint64_t item_bytes,
                              struct error *error)
{
    arrays->count = 0;
    for (size_t length = 0; *set; set += length + (set[length] != '\0')) {
        char line[LINE_BYTES];

        length = strcspn(set, "\n");
        if (*set != NAMED_ARRAY_MARK)
            continue;
        if (arrays->count == MODEL_INPUTS_MAX || length > sizeof line)
            return failure(error, STATUS_LIMIT,
                           "an item may have %u named arrays, with names of %u bytes",
                           MODEL_INPUTS_MAX, MODEL_PORT_NAME_MAX);

        struct named_array *array = &arrays->arrays[arrays->count++];
        memcpy(line, set + 1, length - 1);
        line[length - 1] = '\0';
        if (read_line(array, line, error) || check_place(arrays, array, item_bytes, error))
            return error_status(error);
    }
    return STATUS_OK;
}
