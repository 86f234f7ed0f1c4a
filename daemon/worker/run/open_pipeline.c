#include "daemon/worker/run/open_pipeline.h"

#include "daemon/worker/run/job_template.h"

enum status open_pipeline_create(const char *text, uint64_t handle, struct open_pipeline **created,
                                 struct error *error)
{
    struct open_pipeline *open = calloc(1, sizeof *open);

    if (!open)
        return failure_memory(error);
    if (pipeline_parse(&open->pipeline, text, error)) {
        free(open);
        return error_status(error);
    }
    open->users = 1;
    open->handle = handle;
    corrections_init(&open->corrections);
    *created = open;
    return STATUS_OK;
}

void open_pipeline_set_model(struct open_pipeline *open, unsigned index, struct models *all,
                             struct model *model)
{
    model->users++;
    open->all_models = all;
    open->models[index] = model;
    open->pipeline.models[index].facts = &model->info->facts;
}

void open_pipeline_destroy(struct open_pipeline *open)
{
    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX && open->programs[i]; i++)
        program_release(open->programs[i]);
    for (unsigned i = 0; i < PIPELINE_MODELS_MAX; i++)
        if (open->models[i])
            model_release(open->all_models, open->models[i]);
    if (open->video)
        video_close(open->video);
    if (open->state)
        region_release(open->state);
    job_template_free(open->job_template);
    plan_cache_clear(&open->plans);
    pipeline_clear(&open->pipeline);
    free(open);
}
