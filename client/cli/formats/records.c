#include "client/cli/formats/records.h"

#include "client/cli/io.h"

#include <cubatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool record_line_has_key(const char *key)
{
    return strcmp(key, "input") == 0 || strcmp(key, "frame") == 0;
}

bool record_video_line_has_key(const char *key)
{
    return strcmp(key, "time") == 0 || strcmp(key, "damaged") == 0;
}

static void print_frame(FILE *stream, const struct line_frame *frame)
{
    (void)fprintf(stream, ",\"frame\":%" PRIu64, frame->number);
    if (!isnan(frame->time)) {
        char text[64];
        int length = snprintf(text, sizeof text, "%.6f", frame->time);

        while (text[length - 1] == '0' && text[length - 2] != '.')
            length--;
        (void)fprintf(stream, ",\"time\":%.*s", length, text);
    }
    if (frame->is_damaged)
        (void)fputs(",\"damaged\":true", stream);
}

/* A label has no character that JSON would escape. */
static bool print_line(const struct record_printer *printer, const struct line_frame *frame,
                       const struct result_kind *kinds, const void *const *results,
                       char *const *objects, size_t count)
{
    FILE *stream = printer->stream;

    /* The stream remembers a failed write. For standard output, finish_output reports it. */
    flockfile(stream);
    (void)fprintf(stream, "{\"input\":%s", printer->quoted_input);
    if (frame)
        print_frame(stream, frame);
    for (size_t i = 0; i < count; i++) {
        if (!results[i])
            (void)fprintf(stream, ",\"%s\":null", kinds[i].label);
        else if (objects[i] && *kinds[i].label)
            (void)fprintf(stream, ",\"%s\":%s", kinds[i].label, objects[i]);
        else if (objects[i])
            (void)fprintf(stream, ",%.*s", (int)(strlen(objects[i]) - strlen("{}")),
                          objects[i] + 1);
    }
    (void)fputs("}\n", stream);

    const bool written = stream == stdout ? check_output() : !ferror(stream);
    funlockfile(stream);
    return written;
}

static bool make_object(const struct record_printer *printer, const char *step, const void *record,
                        char **object, struct problem *problem)
{
    if (cubatch_record_json(step, record, object))
        return fail(problem, "cannot print a record of %s: %s", printer->quoted_input,
                    cubatch_last_error());
    if (!printer->labels)
        return true;

    char *plain = *object;
    *object = labels_insert(printer->labels, plain, printer->quoted_input);
    free(plain);
    return *object || fail(problem, "out of memory");
}

bool records_print(const struct record_printer *printer, const struct line_frame *frame,
                   const struct result_kind *kinds, const void *const *results, size_t count,
                   struct problem *problem)
{
    char *objects[CUBATCH_RESULTS_MAX] = {NULL};
    bool complete = true;

    for (size_t i = 0; i < count && complete; i++)
        complete = !kinds[i].is_record || !results[i] ||
                   make_object(printer, kinds[i].step, results[i], &objects[i], problem);
    if (complete && !print_line(printer, frame, kinds, results, objects, count))
        complete = fail(problem, "the records cannot be written");
    for (size_t i = 0; i < count; i++)
        free(objects[i]);
    return complete;
}
