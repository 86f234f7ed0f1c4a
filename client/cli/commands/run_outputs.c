#include "client/cli/commands/run_outputs.h"

#include "client/cli/paths.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

/* Identifies a file, so that two paths to the same file compare equal. */
struct file_id {
    dev_t device;
    /* This is the file's inode, or its folder's if the file does not exist yet. */
    ino_t inode;
    const char *name; /* This is the name in that folder, or "" if the file exists. */
    size_t index;     /* This is the output's number, or SIZE_MAX for an input. */
    const char *path;
};

static struct file_id identify(const char *path, size_t index)
{
    struct stat file = {0};

    if (strcmp(path, "-") == 0 ? index == SIZE_MAX && fstat(0, &file) == 0 && S_ISREG(file.st_mode)
                               : stat(path, &file) == 0)
        return (struct file_id){file.st_dev, file.st_ino, "", index, path};
    if (strcmp(path, "-") != 0 && stat_folder(path, &file))
        return (struct file_id){file.st_dev, file.st_ino, basename(path), index, path};
    return (struct file_id){0, index == SIZE_MAX, path, index, path};
}

static int compare_files(const struct file_id *a, const struct file_id *b)
{
    if (a->device != b->device || a->inode != b->inode)
        return (a->device != b->device ? a->device < b->device : a->inode < b->inode) ? -1 : 1;
    return strcmp(a->name, b->name);
}

static int compare_ids(const void *first, const void *second)
{
    const struct file_id *a = first;
    const struct file_id *b = second;

    return compare_files(a, b) ? compare_files(a, b)
                               : (a->index > b->index) - (a->index < b->index);
}

static bool check_distinct(char *const *inputs, char **outputs, size_t count, size_t stride,
                           struct problem *problem)
{
    const size_t total = count + count * stride;
    struct file_id *ids = calloc(total, sizeof *ids);
    bool distinct = true;

    if (!ids)
        return fail(problem, "out of memory");
    for (size_t i = 0; i < total; i++)
        ids[i] = i < count ? identify(outputs[i], i) : identify(inputs[i - count], SIZE_MAX);
    qsort(ids, total, sizeof *ids, compare_ids);
    for (const struct file_id *a = ids, *b = a + 1; b < ids + total && distinct; a = b++) {
        if (a->index == SIZE_MAX || compare_files(a, b))
            continue;
        distinct =
            b->index == SIZE_MAX
                ? fail(problem,
                       "%s would be written over the input %s: give -o another name or folder",
                       a->path, b->path)
                : fail(problem,
                       "%s and %s would both be written to %s: put " PLACEHOLDER
                       " in -o, and give inputs different names",
                       inputs[a->index * stride], inputs[b->index * stride], b->path);
    }
    free(ids);
    return distinct;
}

bool outputs_name(const char *pattern, char *const *inputs, size_t count, size_t stride,
                  char ***outputs, struct problem *problem)
{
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
