#include "client/cli/commands/run_outputs.h"

#include "client/cli/paths.h"
#include "client/cli/url.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_PLACEHOLDER "{name}"
#define LABEL_PLACEHOLDER "{label}"

/* Returns the label of the pipeline's first, second or later array. */
static const char *array_label(const struct pipeline_outline *pipeline, size_t index)
{
    const struct result_kind *kind = pipeline->results;

    while (kind->is_record || index--)
        kind++;
    return kind->label;
}

/* With "{name}{frame}", frame 11 of cam and frame 1 of cam1 would get the same file. */
static bool frame_runs_into_placeholder(const char *pattern)
{
    for (const char *at = pattern; (at = strstr(at, FRAME_PLACEHOLDER)); at++) {
        const char *before = at;
        const char *after = at + strlen(FRAME_PLACEHOLDER);

        while (before > pattern && before[-1] >= '0' && before[-1] <= '9')
            before--;
        if ((before > pattern && before[-1] == '}') || after[strspn(after, "0123456789")] == '{')
            return true;
    }
    return false;
}

bool outputs_check_pattern(const char *pattern, const struct pipeline_outline *pipeline,
                           struct problem *problem)
{
    const size_t arrays = pipeline->array_count;
    const bool has_label = pattern && strstr(pattern, LABEL_PLACEHOLDER);

    if (arrays == 0)
        return !pattern ||
               fail(problem,
                    "this pipeline prints records, so it takes no -o: redirect standard output");
    if (arrays > 1 && !has_label)
        return fail(
            problem,
            "this pipeline makes the arrays [%s]%s [%s]%s, so it needs -o with " LABEL_PLACEHOLDER
            " in it, as in -o {name}-{label}.npy",
            array_label(pipeline, 0), arrays > 2 ? "," : " and", array_label(pipeline, 1),
            arrays > 2 ? " and more" : "");
    if (!pattern && pipeline->result_count > 1)
        return fail(problem,
                    "this pipeline makes the array [%s], so it needs -o, as in -o {name}.npy",
                    array_label(pipeline, 0));
    if (!pattern)
        return fail(problem, "this pipeline makes arrays, so it needs -o, as in -o {name}.npy");
    if (frame_runs_into_placeholder(pattern))
        return fail(
            problem,
            "two files could get the same name from -o: put a - or a / between " FRAME_PLACEHOLDER
            " and what is beside it");
    if (has_label && !*array_label(pipeline, 0))
        return fail(problem, "-o has " LABEL_PLACEHOLDER
                             ", but the pipeline's result has none: end it with a [label]");
    return strcmp(pattern, "-") != 0 || arrays == pipeline->result_count ||
           fail(problem,
                "this pipeline prints records, so [%s] cannot go to standard output too: give -o "
                "a file",
                array_label(pipeline, 0));
}

bool outputs_check_stack(const char *pattern, const struct pipeline_outline *pipeline,
                         struct problem *problem)
{
    if (pipeline->array_count == 0)
        return fail(problem, "this pipeline makes no array, so it takes no --stack");
    for (size_t i = 0; i < pipeline->result_count; i++)
        if (!pipeline->results[i].is_record && pipeline->results[i].is_nullable)
            return fail(problem, "--stack needs a row from every input, and when may skip [%s]",
                        pipeline->results[i].label);
    if (pattern && strstr(pattern, FRAME_PLACEHOLDER))
        return fail(
            problem,
            "--stack writes all the frames to one file, so -o cannot have " FRAME_PLACEHOLDER);
    return (pattern && !strstr(pattern, NAME_PLACEHOLDER) && !strstr(pattern, PATH_PLACEHOLDER)) ||
           fail(
               problem,
               "--stack writes all the inputs to one file, so it needs -o without " NAME_PLACEHOLDER
               " or " PATH_PLACEHOLDER ", as in -o %s.npy",
               pipeline->array_count > 1 ? LABEL_PLACEHOLDER : "all");
}

/* If the pattern goes on with `word`, this moves past that. */
static bool accept(const char **pattern, const char *word)
{
    const bool found = strncmp(*pattern, word, strlen(word)) == 0;

    *pattern += found ? strlen(word) : 0;
    return found;
}

/* The part of an input's path that names its outputs. */
struct stem {
    const char *folders;
    int folders_length;
    const char *name;
    int name_length;
};

static char *fill_in(const char *pattern, const struct stem *stem, const char *label,
                     uint64_t frame)
{
    char *path = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&path, &size);
    bool written = true;

    if (!stream)
        return NULL;
    while (*pattern) {
        const bool is_path = accept(&pattern, PATH_PLACEHOLDER);

        if (is_path || accept(&pattern, NAME_PLACEHOLDER))
            written &= fprintf(stream, "%.*s%.*s", is_path ? stem->folders_length : 0,
                               stem->folders, stem->name_length, stem->name) >= 0;
        else if (accept(&pattern, LABEL_PLACEHOLDER))
            written &= fputs(label, stream) >= 0;
        else if (accept(&pattern, FRAME_PLACEHOLDER))
            written &= fprintf(stream, "%" PRIu64, frame) >= 0;
        else
            written &= fputc(*pattern++, stream) >= 0;
    }
    if (fclose(stream) == 0 && written)
        return path;
    free(path);
    return NULL;
}

static char *expand(const char *pattern, const struct input_list *inputs, size_t index,
                    const char *label, uint64_t frame)
{
    const char *input = inputs->paths[index];

    if (inputs->urls[index]) {
        char *name = url_file_name(input);
        char *path =
            name ? fill_in(pattern, &(struct stem){"", 0, name, (int)strlen(name)}, label, frame)
                 : NULL;

        free(name);
        return path;
    }

    const char *name = strcmp(input, "-") == 0 ? "stdin" : basename(input);
    const char *folders = input + inputs->starts[index];
    const struct stem stem = {folders, (int)(basename(input) - folders), name,
                              (int)(path_extension(name) - name)};
    return fill_in(pattern, &stem, label, frame);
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

static bool refuse_shared_file(const struct file_id *a, const struct file_id *b,
                               const struct pipeline_outline *pipeline, char *const *inputs,
                               struct problem *problem)
{
    const size_t arrays = pipeline->array_count;

    if (b->index == SIZE_MAX)
        return fail(problem,
                    "%s would be written over the input %s: give -o another name or folder",
                    a->path, b->path);

    const char *first = inputs[a->index / arrays * pipeline->inputs];
    const char *second = inputs[b->index / arrays * pipeline->inputs];
    if (a->index % arrays != b->index % arrays)
        return fail(problem,
                    "[%s] of %s and [%s] of %s would both be written to %s: change -o, or a label",
                    array_label(pipeline, a->index % arrays), first,
                    array_label(pipeline, b->index % arrays), second, b->path);
    return fail(
        problem,
        "%s and %s would both be written to %s: put " NAME_PLACEHOLDER
        " in -o, and give inputs different names; for the files of a folder, " PATH_PLACEHOLDER
        " keeps their subfolders",
        first, second, b->path);
}

static bool check_distinct(const struct pipeline_outline *pipeline, const struct input_list *list,
                           char **outputs, size_t count, struct problem *problem)
{
    char *const *inputs = list->paths;
    const size_t files = count * pipeline->array_count;
    const size_t total = files + list->count;
    struct file_id *ids = calloc(total, sizeof *ids);
    const struct file_id *clash = NULL;

    if (!ids)
        return fail(problem, "out of memory");
    for (size_t i = 0; i < total; i++)
        ids[i] = i < files ? identify(outputs[i], i) : identify(inputs[i - files], SIZE_MAX);
    qsort(ids, total, sizeof *ids, compare_ids);
    /* The order of inodes is arbitrary, so the clash that is reported is the earliest output's. */
    for (const struct file_id *a = ids, *b = a + 1; b < ids + total; a = b++)
        if (a->index < (clash ? clash->index : SIZE_MAX) && compare_files(a, b) == 0)
            clash = a;

    const bool distinct = !clash || refuse_shared_file(clash, clash + 1, pipeline, inputs, problem);
    free(ids);
    return distinct;
}

bool outputs_name(const char *pattern, const struct pipeline_outline *pipeline,
                  const struct input_list *inputs, size_t count, char ***outputs,
                  struct problem *problem)
{
    const size_t arrays = pipeline->array_count;

    *outputs = calloc(count * arrays + 1, sizeof **outputs);
    if (!*outputs)
        return fail(problem, "out of memory");
    for (size_t i = 0; i < count * arrays; i++)
        if (!((*outputs)[i] = expand(pattern, inputs, i / arrays * pipeline->inputs,
                                     array_label(pipeline, i % arrays), 0)))
            return fail(problem, "out of memory");
    return check_distinct(pipeline, inputs, *outputs, count, problem);
}

/* Returns the input that is this file, or NULL. Only an input with the same name is looked at,
 * because this runs for every frame. */
static const char *find_input(const struct input_list *inputs, const char *path)
{
    for (size_t i = 0; i < inputs->count; i++)
        if (same_file_name(inputs->paths[i], path))
            return inputs->paths[i];
    return NULL;
}

bool outputs_name_frame(const struct frame_names *names, size_t input, size_t array, uint64_t frame,
                        char **path, struct problem *problem)
{
    *path = expand(names->pattern, names->inputs, input * names->pipeline->inputs,
                   array_label(names->pipeline, array), frame);
    if (!*path)
        return fail(problem, "out of memory");

    const char *victim = access(*path, F_OK) == 0 ? find_input(names->inputs, *path) : NULL;
    if (!victim)
        return true;
    problem_format(problem, "%s would be written over the input %s: give -o another name or folder",
                   *path, victim);
    free(*path);
    return false;
}

void outputs_free(char **outputs)
{
    for (size_t i = 0; outputs && outputs[i]; i++)
        free(outputs[i]);
    free(outputs);
}
