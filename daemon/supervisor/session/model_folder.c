#include "daemon/supervisor/session/model_folder.h"

#include "daemon/supervisor/session/model_import.h"
#include "kernels/pipeline/pipeline.h"
#include "proto/util/utf8.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SUFFIX ".onnx"

/* What came of reading one name. It holds no reference, so the cache may evict the model. */
struct reading {
    struct list link;
    struct model_folder *folder;
    char name[MODEL_NAME_MAX + 1];
    struct model_import *import; /* It is NULL unless the model is being read. */
    struct model_waiter waiter;
    struct timespec began;
    uint64_t model_id;
    uint64_t stamp; /* It is 0 if a file may have changed while it was read. */
};

/* Sums up what stat says about a model's files. */
struct stamp {
    uint64_t hash;
    struct timespec latest_change;
};

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

static void add_to_stamp(struct stamp *stamp, const struct stat *file)
{
    const uint64_t words[] = {file->st_dev, file->st_ino, (uint64_t)file->st_size,
                              (uint64_t)file->st_ctim.tv_sec, (uint64_t)file->st_ctim.tv_nsec};

    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        stamp->hash = (stamp->hash + words[i] + 1) * UINT64_C(0x9e3779b97f4a7c15);
        stamp->hash ^= stamp->hash >> 32;
    }
    if (is_before(stamp->latest_change, file->st_ctim))
        stamp->latest_change = file->st_ctim;
}

/* `bundle` may be NULL, to leave out the weights. */
static struct stamp stamp_files(const char *path, const struct bundle *bundle)
{
    const int folder_length = (int)(strrchr(path, '/') - path);
    struct stamp stamp = {0};

    for (uint32_t i = 0; i < (bundle ? bundle->file_count : 1); i++) {
        char weights[2 * PATH_MAX];
        struct stat file;

        if (i)
            (void)snprintf(weights, sizeof weights, "%.*s/%s", folder_length, path,
                           bundle->files[i].name);
        if (stat(i ? weights : path, &file) == 0)
            add_to_stamp(&stamp, &file);
    }
    stamp.hash |= 1;
    return stamp;
}

enum status model_name_check(const char *name, struct error *error)
{
    char text[sizeof "model=" + MODEL_NAME_MAX];
    struct pipeline pipeline;

    (void)snprintf(text, sizeof text, "model=%s", name);
    utf8_make_printable(text);

    const enum status status = pipeline_parse(&pipeline, text, error);
    const bool reads_back = !status && strcmp(pipeline.models[0].name, name) == 0;
    pipeline_clear(&pipeline);
    if (reads_back || status == STATUS_NO_MEMORY)
        return status;
    return failure(error, STATUS_BAD_REQUEST,
                   "a pipeline cannot call a model \"%.60s\": give it a name of 1 to %u bytes, "
                   "such as letters, digits, dots and dashes",
                   name, MODEL_NAME_MAX);
}

static bool find_path(const struct model_folder *folder, const char *name, char path[PATH_MAX],
                      uint64_t *size)
{
    static const char *const endings[] = {SUFFIX, "/model" SUFFIX};
    const char *root = folder->cache->settings->models;

    if (!*root || *name == '.' || strchr(name, '/') || strlen(name) > MODEL_NAME_MAX)
        return false;
    for (size_t i = 0; i < sizeof endings / sizeof endings[0]; i++) {
        struct stat file;

        if (snprintf(path, PATH_MAX, "%s/%s%s", root, name, endings[i]) < PATH_MAX &&
            stat(path, &file) == 0 && S_ISREG(file.st_mode)) {
            *size = (uint64_t)file.st_size;
            return true;
        }
    }
    return false;
}

static struct reading *find_reading(const struct model_folder *folder, const char *name)
{
    list_for_each (node, &folder->readings)
        if (strcmp(container_of(node, struct reading, link)->name, name) == 0)
            return container_of(node, struct reading, link);
    return NULL;
}

bool model_folder_find(const struct model_folder *folder, const char *name,
                       struct folder_model *found)
{
    const struct reading *reading = find_reading(folder, name);
    char path[PATH_MAX];

    *found = (struct folder_model){0};
    if (!find_path(folder, name, path, &found->size))
        return false;
    memcpy(found->name, name, strlen(name) + 1);

    struct cached_model *cached =
        reading && !reading->import ? model_cache_find(folder->cache, reading->model_id) : NULL;
    if (cached && stamp_files(path, &cached->file->bundle).hash == reading->stamp)
        found->cached = cached;
    return true;
}

static void on_read(struct model_waiter *waiter, struct cached_model *model,
                    const struct error *error)
{
    struct reading *reading = container_of(waiter, struct reading, waiter);
    struct cached_model *earlier = model_cache_find(reading->folder->cache, reading->model_id);
    const uint64_t stamp_before = reading->stamp;
    char path[PATH_MAX];
    uint64_t size = 0;

    reading->import = NULL;
    reading->model_id = error ? 0 : model->id;
    reading->stamp = 0;
    if (!error && find_path(reading->folder, reading->name, path, &size) &&
        stamp_files(path, NULL).hash == stamp_before) {
        const struct stamp stamp = stamp_files(path, &model->file->bundle);

        reading->stamp = is_before(stamp.latest_change, reading->began) ? stamp.hash : 0;
    }
    if (earlier && earlier != model && earlier->last_use.is_from_folder)
        model_cache_evict(earlier);
}

static void forget_evicted(struct model_folder *folder)
{
    list_for_each (node, &folder->readings) {
        struct reading *reading = container_of(node, struct reading, link);

        if (!reading->import && !model_cache_find(folder->cache, reading->model_id)) {
            list_remove(node);
            free(reading);
        }
    }
}

static enum status begin_reading(struct reading *reading, struct user *user, struct error *error)
{
    char path[PATH_MAX];
    uint64_t size = 0;

    if (!find_path(reading->folder, reading->name, path, &size))
        return failure(error, STATUS_BAD_MODEL, "the model \"%.64s\" has just been removed",
                       reading->name);
    /* Files get their times from this clock, or a later one. */
    if (clock_gettime(CLOCK_REALTIME_COARSE, &reading->began) < 0)
        return failure_errno(error, "cannot read the clock");

    const uint64_t stamp = stamp_files(path, NULL).hash;
    if (model_import_path(reading->folder->cache, user, path, &reading->import, error))
        return error_status(error);
    reading->stamp = stamp;
    model_import_await(reading->import, &reading->waiter);
    return STATUS_OK;
}

enum status model_folder_read(struct model_folder *folder, const char *name, struct user *user,
                              struct model_waiter *waiter, struct error *error)
{
    forget_evicted(folder);

    struct reading *reading = find_reading(folder, name);
    if (!reading) {
        if (!(reading = malloc(sizeof *reading)))
            return failure_memory(error);
        *reading = (struct reading){.folder = folder, .waiter.done = on_read};
        (void)snprintf(reading->name, sizeof reading->name, "%s", name);
        list_init(&reading->waiter.link);
        list_init(&reading->link);
        list_append(&folder->readings, &reading->link);
    }
    if (!reading->import && begin_reading(reading, user, error))
        return error_status(error);
    model_import_await(reading->import, waiter);
    return STATUS_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct folder_model *)a)->name, ((const struct folder_model *)b)->name);
}

/* Lists the models in the order of the entries. Returns false if memory runs out. */
static bool collect(const struct model_folder *folder, DIR *entries, struct folder_model **models,
                    size_t *count)
{
    size_t capacity = 0;

    for (const struct dirent *entry = NULL; (entry = readdir(entries));) {
        char name[sizeof entry->d_name];
        struct error unused;

        if (*count == capacity) {
            capacity = 2 * capacity + 64;

            struct folder_model *grown = reallocarray(*models, capacity, sizeof *grown);
            if (!grown)
                return false;
            *models = grown;
        }
        (void)snprintf(name, sizeof name, "%s", entry->d_name);

        char *suffix = strrchr(name, '.');
        if (suffix && strcmp(suffix, SUFFIX) == 0)
            *suffix = '\0';
        *count +=
            model_folder_find(folder, name, *models + *count) && !model_name_check(name, &unused);
    }
    return true;
}

enum status model_folder_list(const struct model_folder *folder, struct folder_model **models,
                              size_t *count, struct error *error)
{
    const char *root = folder->cache->settings->models;
    size_t found = 0;

    *count = 0;
    *models = NULL;
    if (!*root)
        return STATUS_OK;

    DIR *entries = opendir(root);
    if (!entries)
        return failure_errno(error, "cannot read the folder of models, %.100s", root);

    const bool is_whole = collect(folder, entries, models, &found);
    (void)closedir(entries);
    if (!is_whole)
        return failure_memory(error);
    if (found)
        qsort(*models, found, sizeof **models, compare_names);
    /* A name comes twice if it has both a file and a folder. */
    for (size_t i = 0; i < found; i++)
        if (!*count || compare_names(*models + *count - 1, *models + i))
            (*models)[(*count)++] = (*models)[i];
    return STATUS_OK;
}

void model_folder_init(struct model_folder *folder, struct model_cache *cache)
{
    folder->cache = cache;
    list_init(&folder->readings);
}

void model_folder_destroy(struct model_folder *folder)
{
    list_for_each (node, &folder->readings)
        free(container_of(node, struct reading, link));
}
