#include "client/lib/record.h"

#include "client/lib/errors.h"
#include "client/lib/json_text.h"
#include "cubatch.h"
#include "kernels/steps/help.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static_assert(CUBATCH_NUMBER_NONE == (int)NUMBER_NULL &&
                  CUBATCH_NUMBER_UNSIGNED == (int)NUMBER_U64 &&
                  CUBATCH_NUMBER_SIGNED == (int)NUMBER_I64 &&
                  CUBATCH_NUMBER_REAL == (int)NUMBER_F64,
              "number types");

const struct step_spec *find_step_spec(const char *name)
{
    for (int id = 0; id < NAMED_STEP_COUNT; id++)
        if (strcasecmp(step_specs[id]->name, name) == 0)
            return step_specs[id];
    return NULL;
}

/* `given` says whether the call has all of its other pointers. */
static enum status find_fields(const char *step, bool given, const struct record_field **fields,
                               struct error *error)
{
    if (!step || !given)
        return failure(error, STATUS_BAD_REQUEST, "an argument is NULL");

    const struct step_spec *spec = find_step_spec(step);
    if (!spec)
        return failure(error, STATUS_BAD_REQUEST,
                       "this library knows no step \"%.40s\": give the name alone, as the "
                       "pipeline's details have it",
                       step);
    if (!spec->fields)
        return failure(error, STATUS_BAD_REQUEST, "%s makes an array, not a record", spec->name);
    *fields = spec->fields;
    return STATUS_OK;
}

static enum status export_number(struct number word, const char *step,
                                 struct cubatch_number *number, struct error *error)
{
    switch (word.type) {
    case NUMBER_NULL:
        return STATUS_OK;
    case NUMBER_U64:
        number->value = (double)word.u64;
        number->as_unsigned = word.u64;
        break;
    case NUMBER_I64:
        number->value = (double)word.i64;
        number->as_signed = word.i64;
        break;
    case NUMBER_F64:
        number->value = word.f64;
        break;
    default:
        return failure(error, STATUS_BAD_REQUEST, "those bytes are not a record of %s", step);
    }
    number->type = word.type;
    return STATUS_OK;
}

/* Finds the field that has the first `length` bytes of `name` as its name. It gives the end of the
 * table if there is none. */
static unsigned find_field(const struct record_field *fields, const char *name, size_t length)
{
    unsigned found = 0;

    while (fields[found].name &&
           (strlen(fields[found].name) != length || memcmp(fields[found].name, name, length) != 0))
        found++;
    return found;
}

static enum status refuse_field(const char *step, const char *field, struct error *error)
{
    return failure(error, STATUS_BAD_REQUEST,
                   "the record of %s has no field \"%.40s\": `cubatch steps %s` lists them", step,
                   field, step);
}

int cubatch_record_read(const char *step, const void *record, const char *field, uint32_t index,
                        struct cubatch_number *number)
{
    struct error *error = last_error();
    const struct record_field *fields = NULL;

    if (number)
        *number = (struct cubatch_number){.value = NAN};
    if (find_fields(step, record && field && number, &fields, error))
        return error_status(error);

    /* The name of a list of rows gives their count, and "list.column" a number in row `index`. */
    const char *dot = strchr(field, '.');
    const unsigned found = find_field(fields, field, strcspn(field, "."));
    const struct record_field *columns = fields[found].columns;

    if (!fields[found].name || (dot && !columns))
        return refuse_field(step, field, error);
    if (dot) {
        const unsigned column = find_field(columns, dot + 1, strlen(dot + 1));
        const uint32_t rows = record_row_count(fields, record, found);

        if (!columns[column].name)
            return refuse_field(step, field, error);
        if (index >= rows)
            return failure(error, STATUS_BAD_RANGE, "the field \"%s\" has %u row%s, so no index %u",
                           fields[found].name, rows, rows == 1 ? "" : "s", index);
        return export_number(
            record_get(columns, record_row(fields, record, found, index), column, 0), step, number,
            error);
    }
    if (columns && index)
        return failure(
            error, STATUS_BAD_RANGE,
            "\"%s\" gives the number of rows, so it has no index %u: name a column, as in "
            "\"%s.%s\"",
            field, index, field, columns->name);

    const uint32_t length = (uint32_t)max_u64(fields[found].length, 1);
    if (index >= length)
        return failure(error, STATUS_BAD_RANGE, "the field \"%s\" has %u number%s, so no index %u",
                       field, length, length == 1 ? "" : "s", index);
    return export_number(record_get(fields, record, found, index), step, number, error);
}

int cubatch_record_json(const char *step, const void *record, char **json)
{
    struct error *error = last_error();
    const struct record_field *fields = NULL;

    if (json)
        *json = NULL;
    if (find_fields(step, record && json, &fields, error))
        return error_status(error);
    return json_text(record_json(fields, record), json, error);
}
