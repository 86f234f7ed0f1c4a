#include "kernels/steps/points.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Reads one coordinate, and moves `*text` past it. As in a rectangle, 12.0 counts as whole. */
static bool read_coordinate(const char **text, int32_t *coordinate)
{
    char *end = NULL;
    const long value = strtol(*text, &end, 10);

    if (end == *text || value < -(long)DIMENSION_MAX || value > (long)DIMENSION_MAX)
        return false;
    *coordinate = (int32_t)value;
    *text = *end == '.' ? end + 1 + strspn(end + 1, "0") : end;
    *text += strspn(*text, " \t\r\n");
    return true;
}

enum status points_parse(const struct option_spec *spec, const char *text, struct points *points,
                         struct error *error)
{
    const char *rest = text;
    unsigned count = 0;

    assert(spec->most <= POINTS_MAX);
    do {
        const char *start = rest + (count > 0);
        int32_t unused = 0;

        rest = start;
        /* A comma can reach here only in a job's parameter. */
        if (!read_coordinate(&rest, &unused) || (*rest && !strchr("/,", *rest)))
            return failure(error, STATUS_BAD_PIPELINE,
                           "\"%.*s\" is not a whole number of pixels from -%u to %u",
                           (int)min_u64(strcspn(start, "/,"), 20), start, DIMENSION_MAX,
                           DIMENSION_MAX);
        count++;
    } while (*rest);
    if (count % 2 || count < 2 * spec->least || count > 2 * spec->most)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the %s has %u number%s, and needs an X and a Y for %.0f to %.0f points",
                       spec->name, count, count == 1 ? "" : "s", spec->least, spec->most);
    *points = (struct points){text, count / 2};
    return STATUS_OK;
}

void points_read(struct points points, struct point list[POINTS_MAX])
{
    const char *rest = points.text;

    for (uint32_t i = 0; i < 2 * points.count; i++) {
        rest += i > 0;
        (void)read_coordinate(&rest, i % 2 ? &list[i / 2].y : &list[i / 2].x);
    }
}
