#include "client/cli/commands/run_models.h"

#include "client/cli/paths.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define SPACES " \t\r\n"

/* Finds the first `model` step from `step` on, and copies its model's name. Returns where to go on,
 * or NULL if there is none. A step starts the text, or follows a step, a chain or a [label]. */
static const char *find_model_step(const char *step, char name[MODEL_NAME_MAX + 1])
{
    for (; step; step = strpbrk(step, ",;]")) {
        step += strspn(step, ",;]" SPACES);
        if (strncasecmp(step, "model", strlen("model")) != 0)
            continue;
        step += strlen("model");
        step += strspn(step, SPACES);
        if (*step != '=' && *step != ':')
            continue;
        step += strspn(step, "=:" SPACES);

        int length = (int)strcspn(step, ",:;[");
        while (length && strchr(SPACES, step[length - 1]))
            length--;
        (void)snprintf(name, MODEL_NAME_MAX + 1, "%.*s", length, step);
        return step + length;
    }
    return NULL;
}

static bool is_given(const struct model_files *models, const char *name)
{
    for (size_t i = 0; i < models->count; i++)
        if (strcmp(models->files[i].name, name) == 0)
            return true;
    return false;
}

bool models_add(struct model_files *models, const char *text, struct problem *problem)
{
    const size_t before = strcspn(text, "=/");
    const bool is_named = text[before] == '=' && access(text, F_OK) < 0;
    struct model_file model = {.path = is_named ? text + before + 1 : text};
    const char *name = is_named ? text : basename(text);
    const size_t length = is_named ? before : (size_t)(path_extension(name) - name);

    /* If this fails, loading the file reports why. */
    (void)stat(model.path, &model.at_start);
    if (S_ISDIR(model.at_start.st_mode))
        return fail(problem, "--model %s is a folder: name the .onnx file in it", model.path);
    if (!*model.path || length == 0 || length > MODEL_NAME_MAX)
        return fail(problem,
                    "--model takes FILE or NAME=FILE, with a name of 1 to %u bytes, not \"%s\"",
                    MODEL_NAME_MAX, text);
    memcpy(model.name, name, length);
    if (is_given(models, model.name))
        return fail(problem, "--model gives the name %s twice: name each with --model NAME=FILE",
                    model.name);
    if (models->count == PIPELINE_MODELS_MAX)
        return fail(problem,
                    "--model is given more than %u times, and no pipeline has that many models",
                    PIPELINE_MODELS_MAX);
    models->files[models->count++] = model;
    return true;
}

static bool check_used(const struct model_files *models, const struct model_file *model,
                       const char *pipeline, struct problem *problem)
{
    char name[MODEL_NAME_MAX + 1];
    char other[MODEL_NAME_MAX + 1] = "";

    for (const char *at = pipeline; (at = find_model_step(at, name));) {
        if (strcmp(name, model->name) == 0)
            return true;
        if (!is_given(models, name))
            memcpy(other, name, strlen(name) + 1);
    }
    if (*other)
        return fail(problem,
                    "--model gives %s, but the pipeline has model=%s: to use the file for that "
                    "step, write --model %s=%s",
                    model->name, other, other, model->path);
    return fail(problem, "--model gives %s, but the pipeline has no step model=%s", model->name,
                model->name);
}

bool models_check_used(const struct model_files *models, const char *pipeline,
                       struct problem *problem)
{
    for (size_t i = 0; i < models->count; i++)
        if (!check_used(models, &models->files[i], pipeline, problem))
            return false;
    return true;
}

static bool is_unchanged(const struct model_file *model)
{
    const struct stat *before = &model->at_start;
    struct stat now;

    return stat(model->path, &now) == 0 && now.st_ino == before->st_ino &&
           now.st_size == before->st_size &&
           memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) == 0;
}

int models_load(const struct model_files *models, cubatch *gpu, struct problem *problem)
{
    for (size_t i = 0; i < models->count; i++) {
        const struct model_file *model = &models->files[i];
        cubatch_model loaded = 0;
        const int status = cubatch_model_load(gpu, model->path, model->name, &loaded);

        if (status) {
            problem_format(problem, "cannot load the model %s: %s", model->name,
                           cubatch_last_error());
            return status;
        }
        if (!is_unchanged(model)) {
            problem_format(problem, "%s has changed since the run began", model->path);
            return CUBATCH_BAD_MODEL;
        }
    }
    return CUBATCH_OK;
}

void models_suggest(const struct model_files *models, const char *pipeline, const char *refusal)
{
    char name[MODEL_NAME_MAX + 1];
    char quoted[sizeof name + 1];
    char file[sizeof name + sizeof ".onnx"];

    for (const char *at = pipeline; (at = find_model_step(at, name));) {
        /* The daemon cuts a long name short. */
        (void)snprintf(quoted, sizeof quoted, "\"%.40s\"", name);
        (void)snprintf(file, sizeof file, "%s.onnx", name);
        if (is_given(models, name) || !strstr(refusal, quoted))
            continue;
        if (access(file, F_OK) == 0)
            print_error("to use the file in this folder, add --model %s", file);
        else if (has_extension(name, ".onnx") && access(name, F_OK) == 0)
            print_error("the step takes a name: add --model %s, and write model=%.*s", name,
                        (int)(path_extension(name) - basename(name)), basename(name));
        return;
    }
}
