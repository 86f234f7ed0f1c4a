#include "client/cli/commands/run_inputs.h"

#include "client/cli/formats/input.h"
#include "client/cli/paths.h"
#include "client/cli/url.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OTHER_EXTENSIONS                                                                           \
    ".gif .apng .mpo .heic .heif .y4m .mp4 .m4v .mov .mkv .webm .avi .wmv .flv .mpg .mpeg .mts "   \
    ".m2ts .3gp .ogv .mxf .nut .ivf .h264 .264 .h265 .265 .hevc"
#define TS_SYNC_BYTE 0x47

struct search {
    struct input_list *inputs;
    size_t start; /* This is the length of the folder's path, with its slash. */
    /* The outputs go in or under this folder, and their names have this ending. */
    struct stat output_folder;
    const char *output_ending; /* This is NULL if there is no such folder. */
    size_t outputs_found;
};

static bool add(struct input_list *inputs, const char *path, size_t start, struct problem *problem)
{
    if (inputs->count == inputs->capacity) {
        const size_t capacity = 2 * inputs->capacity + 16;
        char **paths = reallocarray(inputs->paths, capacity, sizeof *paths);
        size_t *starts = reallocarray(inputs->starts, capacity, sizeof *starts);
        char **urls = reallocarray(inputs->urls, capacity, sizeof *urls);

        inputs->paths = paths ? paths : inputs->paths;
        inputs->starts = starts ? starts : inputs->starts;
        inputs->urls = urls ? urls : inputs->urls;
        if (!paths || !starts || !urls)
            return fail(problem, "out of memory");
        inputs->capacity = capacity;
    }
    inputs->urls[inputs->count] = NULL;
    inputs->starts[inputs->count] = start;
    inputs->paths[inputs->count] = strdup(path);
    return inputs->paths[inputs->count++] || fail(problem, "out of memory");
}

bool inputs_add_file(struct input_list *inputs, const char *path, struct problem *problem)
{
    return add(inputs, path, (size_t)(basename(path) - path), problem);
}

bool inputs_add_url(struct input_list *inputs, const char *url, struct problem *problem)
{
    char *shown = url_hide_secrets(url);
    const bool added =
        shown && add(inputs, shown, 0, problem) && (inputs->urls[inputs->count - 1] = strdup(url));

    free(shown);
    return added || fail(problem, "out of memory");
}

static bool has_known_extension(const char *path)
{
    return has_extension(path, STILL_EXTENSIONS " " PNM_EXTENSIONS " " MJPEG_EXTENSIONS
                                                " " OTHER_EXTENSIONS);
}

static bool has_known_contents(const char *path)
{
    const bool has_none = !*path_extension(path);
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    uint8_t start[IMAGE_SIGNATURE_BYTES];
    const ssize_t size = fd < 0 ? -1 : read(fd, start, sizeof start);

    /* Nothing was written, so nothing can be lost. */
    if (fd >= 0)
        (void)close(fd);
    /* Nothing says that such a file is not an image, so it counts, and its error is reported. */
    if (size < 0)
        return has_none || has_extension(path, ".ts");
    /* TypeScript has this extension too. */
    if (has_extension(path, ".ts"))
        return size > 1 && start[0] == TS_SYNC_BYTE;

    /* A camera's raw file, such as .dng or .nef, is a TIFF file whose first image is a preview. */
    const enum image_format format = image_format_of(start, (uint64_t)size);
    return format != IMAGE_FORMATS && (format != IMAGE_TIFF || has_none);
}

/* The folder is the part of the pattern before its first placeholder. */
static void find_output_folder(struct search *search, const char *pattern)
{
    const char *last = strrchr(pattern, '}');
    char start[PATH_MAX];

    if (snprintf(start, sizeof start, "%.*s", (int)strcspn(pattern, "{"), pattern) < PATH_MAX &&
        stat_folder(start, &search->output_folder))
        search->output_ending = last ? last + 1 : basename(pattern);
}

/* Beside the originals, an earlier output cannot be told from one of them. So only a subfolder is
 * taken to hold outputs. */
static bool is_output(const struct search *search, const FTSENT *file)
{
    const char *ending = search->output_ending;

    if (!ending || !*ending || file->fts_pathlen < strlen(ending) ||
        strcmp(file->fts_path + file->fts_pathlen - strlen(ending), ending) != 0)
        return false;
    for (const FTSENT *folder = file->fts_parent; folder->fts_level > FTS_ROOTLEVEL;
         folder = folder->fts_parent)
        if (folder->fts_statp->st_dev == search->output_folder.st_dev &&
            folder->fts_statp->st_ino == search->output_folder.st_ino)
            return true;
    return false;
}

static void report_unread(struct input_list *inputs, const char *path, int cause)
{
    print_error("cannot read %s: %s", path, strerror(cause));
    inputs->is_incomplete = true;
}

static bool visit(struct search *search, FTS *tree, FTSENT *entry, struct problem *problem)
{
    const char *path = entry->fts_path;
    bool counts = false;

    if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.')
        return fts_set(tree, entry, FTS_SKIP) == 0 || fail(problem, "cannot skip %s", path);
    switch (entry->fts_info) {
    case FTS_F:
        counts = has_known_extension(path) || has_known_contents(path);
        break;
    case FTS_SLNONE:
    case FTS_NS:
        /* An image that cannot be reached is an input that fails. */
        counts = has_known_extension(path);
        if (!counts && entry->fts_info == FTS_NS && entry->fts_errno != ELOOP &&
            entry->fts_errno != ENOENT)
            report_unread(search->inputs, path, entry->fts_errno);
        break;
    case FTS_DNR:
    case FTS_ERR:
        report_unread(search->inputs, path, entry->fts_errno);
        break;
    default:
        /* This is a folder, a link to a folder above it, a pipe or a device. */
        break;
    }
    if (counts && is_output(search, entry)) {
        search->outputs_found++;
        return true;
    }
    return !counts || add(search->inputs, path, search->start, problem);
}

static int compare_paths(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

static bool search_tree(struct search *search, char *folder, struct problem *problem)
{
    FTS *tree = fts_open((char *[]){folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    bool ok = true;

    for (FTSENT *entry = NULL; tree && ok && (errno = 0, entry = fts_read(tree));)
        ok = visit(search, tree, entry, problem);
    if (ok && errno)
        report_unread(search->inputs, folder, errno);
    /* This fails only when it changes the working folder, which it was told not to do. */
    if (tree)
        (void)fts_close(tree);
    return ok;
}

bool inputs_add_folder(struct input_list *inputs, char *folder, const char *output_pattern,
                       struct problem *problem)
{
    const size_t first = inputs->count;
    const size_t length = strlen(folder);
    struct search search = {.inputs = inputs, .start = length + (folder[length - 1] != '/')};

    if (output_pattern)
        find_output_folder(&search, output_pattern);
    if (!search_tree(&search, folder, problem))
        return false;
    if (search.outputs_found)
        print_error("warning: -o matches %zu of the files under %s, so they are taken for earlier "
                    "outputs, and are not read",
                    search.outputs_found, folder);
    if (inputs->count > first) {
        qsort(inputs->paths + first, inputs->count - first, sizeof *inputs->paths, compare_paths);
        return true;
    }
    print_error("%s is a directory, and no image or video was found under it: to read other files, "
                "name them",
                folder);
    inputs->is_incomplete = true;
    return true;
}

void inputs_clear(struct input_list *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        free(inputs->paths[i]);
        free(inputs->urls[i]);
    }
    free(inputs->urls);
    free(inputs->paths);
    free(inputs->starts);
}
