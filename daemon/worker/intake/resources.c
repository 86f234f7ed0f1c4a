#include "daemon/worker/intake/resources.h"

#include <stdlib.h>

/* With one user: the region's handle, the slab's first buffer, or the state's pipeline. */
static enum status create_region(struct client *client, struct handle_table *table, uint64_t handle,
                                 bool has_descriptor, struct wire_fds *fds, struct region **created,
                                 struct error *error)
{
    if (has_descriptor && fds->count != 1)
        return failure(error, STATUS_LIMIT, "the worker has run out of descriptors");
    struct region *region = calloc(1, sizeof *region);
    if (!region)
        return failure_memory(error);
    *region = (struct region){.handle = handle,
                              .session = client->session,
                              .client = client,
                              .account = client->account,
                              .users = 1};
    if (table && handle_put(table, handle, region, error)) {
        free(region);
        return error_status(error);
    }
    region->fd = wire_fds_take(fds);
    list_init(&region->recency);
    client->region_count++;
    *created = region;
    return STATUS_OK;
}

enum status resources_map(struct client *client, const struct message *message,
                          struct wire_fds *fds, struct error *error)
{
    struct region *region = NULL;

    if (create_region(client, &client->resources.regions, message->handle, true, fds, &region,
                      error))
        return error_status(error);
    region->size = message->region.size;
    region->identity = message->region.inode;
    region->pin = message->region.pin;
    region->reply_when_mapped = message->wants_reply;
    client->awaited += !message->wants_reply;
    region_submit(&client->worker->blocking, region, REGION_MAP);
    return STATUS_OK;
}

static enum status create_slab(struct client *client, const struct slab_info *info,
                               struct wire_fds *fds, struct region **created, struct error *error)
{
    if (create_region(client, info->is_state ? NULL : &client->resources.slabs, info->handle,
                      info->residency != SLAB_UNUSED, fds, created, error))
        return error_status(error);

    struct region *slab = *created;
    slab->size = info->size;
    slab->identity = info->handle;
    slab->is_slab = slab->usable = true;
    slab->is_state = info->is_state;
    slab->residency = info->residency;
    if (slab->residency == SLAB_ON_DEVICE) {
        client->awaited++;
        memory_adopt_slab(&client->worker->scheduler.memory, slab);
    }
    return STATUS_OK;
}

enum status resources_create_state(struct client *client, struct open_pipeline *open, uint64_t size,
                                   struct error *error)
{
    const struct slab_info info = {.handle = open->handle, .size = size, .is_state = true};

    return create_slab(client, &info, &(struct wire_fds){0}, &open->larger_state, error);
}

enum status resources_open(struct client *client, const struct message *message,
                           struct wire_fds *fds, struct error *error)
{
    struct open_pipeline *open = NULL;

    if (open_pipeline_create(message->text, message->handle, &open, error))
        return error_status(error);

    const struct slab_info *state = &message->pipeline.state;
    enum status status =
        state->size ? create_slab(client, state, fds, &open->state, error) : STATUS_OK;
    open->blocking = &client->worker->blocking;
    for (int i = 0; i < __builtin_popcount(open->pipeline.kernel_steps) && !status; i++) {
        const struct open_pipeline *kernel =
            handle_find(&client->resources.kernels, message->pipeline.kernels[i]);

        if (kernel)
            (open->programs[i] = kernel->programs[0])->users++;
        else
            status = failure(error, STATUS_BAD_HANDLE, "the worker lacks the pipeline's kernel");
    }
    if (status || handle_put(&client->resources.pipelines, message->handle, open, error)) {
        open_pipeline_release(open);
        return error_status(error);
    }
    return STATUS_OK;
}

enum status resources_load(struct client *client, const struct message *message,
                           const struct wire_fds *fds, bool *later, struct error *error)
{
    struct kernel_wait *wait = malloc(sizeof *wait);
    struct open_pipeline *kernel = NULL;
    struct program *program = NULL;
    enum status status =
        wait ? open_pipeline_create(NULL, message->handle, &kernel, error) : failure_memory(error);

    if (!status)
        status = program_get(&client->worker->programs, message, fds, &program, error);
    if (!status) {
        kernel->programs[0] = program;
        status = handle_put(&client->resources.kernels, message->handle, kernel, error);
    }
    if (status && kernel)
        open_pipeline_release(kernel);
    *later = !status && program->loading;
    if (!*later) {
        free(wait);
        return status;
    }
    *wait = (struct kernel_wait){
        .client = client, .handle = message->handle, .wants_reply = message->wants_reply};
    list_init(&wait->link);
    list_append(&program->waiting, &wait->link);
    client->region_count++;
    client->awaited += !message->wants_reply;
    return STATUS_OK;
}

static enum status use_slab(struct client *client, const struct message *message,
                            struct wire_fds *fds, struct region **used, struct error *error)
{
    struct region *slab = handle_find(&client->resources.slabs, message->buffer.slab.handle);

    if (slab)
        slab->users++;
    else if (create_slab(client, &message->buffer.slab, fds, &slab, error))
        return error_status(error);
    slab->buffer_count++;
    *used = slab;
    return STATUS_OK;
}

enum status resources_allocate(struct client *client, const struct message *message,
                               struct wire_fds *fds, struct error *error)
{
    struct handle_table *buffers = &client->resources.buffers;

    if (memory_check_size(&client->worker->scheduler.memory, "buffer", message->buffer.slab.size,
                          error))
        return error_status(error);
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return failure_memory(error);
    *buffer = (struct buffer){.offset = message->buffer.offset,
                              .size = message->buffer.size,
                              .lost_mark = journal_lost_mark(client->journal, message->handle)};
    if (handle_put(buffers, message->handle, buffer, error) ||
        use_slab(client, message, fds, &buffer->slab, error)) {
        handle_remove(buffers, message->handle);
        free(buffer);
        return error_status(error);
    }
    return STATUS_OK;
}

bool resources_is_used(const struct resource_table *resources, uint64_t handle,
                       const struct job *job)
{
    const struct buffer *buffer = handle_find(&resources->buffers, handle);

    for (unsigned i = 0; buffer && i < job->ref_count; i++) {
        const struct memory_ref *place = &job_refs(job)[i];

        if (place->region == buffer->slab && place->offset - buffer->offset <= buffer->size)
            return true;
    }
    return job->pipeline->handle == handle;
}

bool resources_remove(struct client *client, uint64_t handle, bool reply_when_gone)
{
    struct resource_table *resources = &client->resources;
    struct open_pipeline *kernel = handle_remove(&resources->kernels, handle);
    struct open_pipeline *open = kernel ? kernel : handle_remove(&resources->pipelines, handle);
    struct buffer *buffer = handle_remove(&resources->buffers, handle);
    struct region *region = buffer ? buffer->slab : handle_remove(&resources->regions, handle);
    const bool last = region && (!buffer || --region->buffer_count == 0);

    if (open)
        open_pipeline_release(open);
    if (buffer && last)
        handle_remove(&resources->slabs, region->handle);
    if (region) {
        region->reply_when_gone = last && reply_when_gone;
        region_release(&client->worker->blocking, region);
    }
    free(buffer);
    return last;
}

void resources_remove_all(struct client *client)
{
    struct resource_table *resources = &client->resources;
    struct handle_table *tables[] = {&resources->pipelines, &resources->kernels,
                                     &resources->regions, &resources->buffers, &resources->slabs};

    for (size_t kind = 0; kind < sizeof tables / sizeof tables[0]; kind++) {
        for (uint32_t i = 0; i < tables[kind]->capacity; i++)
            resources_remove(client, tables[kind]->entries[i].handle, false);
        handle_table_clear(tables[kind]);
    }
}
