#include "outputs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PLACEHOLDER "{name}"

static char *expand(const char *pattern, const char *input)
{
    const char *name = strcmp(input, "-") == 0 ? "stdin" : basename(input);
    const int name_length = (int)(path_extension(name) - name);
    char *path = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&path, &size);
    bool written = true;

    if (!stream)
        return NULL;
    for (const char *found; (found = strstr(pattern, PLACEHOLDER));
         pattern = found + strlen(PLACEHOLDER))
        written &=
            fprintf(stream, "%.*s%.*s", (int)(found - pattern), pattern, name_length, name) >= 0;
    written &= fputs(pattern, stream) >= 0;
    if (fclose(stream) == 0 && written)
        return path;
    free(path);
    return NULL;
}

static int compare_outputs(const void *a, const void *b, void *outputs)
{
    const size_t first = *(const size_t *)a;
    const size_t second = *(const size_t *)b;
    int order = strcmp(((char **)outputs)[first], ((char **)outputs)[second]);

    return order ? order : (first > second) - (first < second);
}

static bool check_distinct(char *const *inputs, char **outputs, size_t count, size_t stride,
                           struct problem *problem)
{
    size_t *order = calloc(count, sizeof *order);
    bool distinct = true;

    if (!order)
        return fail(problem, "out of memory");
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_outputs, outputs);
    for (size_t i = 1; i < count && distinct; i++)
        if (strcmp(outputs[order[i - 1]], outputs[order[i]]) == 0)
            distinct =
                fail(problem,
                     "%s and %s would both be written to %s: put " PLACEHOLDER
                     " in -o, and give inputs different names",
                     inputs[order[i - 1] * stride], inputs[order[i] * stride], outputs[order[i]]);
    free(order);
    return distinct;
}

bool outputs_name(const char *pattern, char *const *inputs, size_t count, size_t stride,
                  char ***outputs, struct problem *problem)
{
    if (strcasecmp(path_extension(pattern), ".npy") != 0)
        return fail(problem, "cannot write %s: the output's name must end in .npy", pattern);
    *outputs = calloc(count, sizeof **outputs);
    if (!*outputs)
        return fail(problem, "out of memory");
    for (size_t i = 0; i < count; i++)
        if (!((*outputs)[i] = expand(pattern, inputs[i * stride])))
            return fail(problem, "out of memory");
    return check_distinct(inputs, *outputs, count, stride, problem);
}

void outputs_free(char **outputs, size_t count)
{
    for (size_t i = 0; outputs && i < count; i++)
        free(outputs[i]);
    free(outputs);
}
