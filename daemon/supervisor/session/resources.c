#include "daemon/supervisor/session/resources.h"

#include "kernels/pipeline/pipeline.h"
#include "kernels/steps/user/kernel.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#define BUFFER_ALIGNMENT 256U
/* A larger buffer has a slab of its own, so that it is spilled and freed by itself. */
#define SHARED_BUFFER_BYTES_MAX (SLAB_GRANULE_BYTES / 8)

struct resource {
    uint64_t size;
    /* A region's. */
    int fd;
    bool pin;
    uint64_t inode;
    /* A buffer's. A pipeline may have a slab too, for its state. */
    struct slab *slab;
    uint64_t offset;
    struct slab *other_state; /* while a frame that needs a larger slab is under way */
    /* A kernel's. */
    struct cached_kernel *kernel;
    uint64_t order;
    uint32_t pipelines;
    /* A pipeline's. */
    uint64_t kernels[PIPELINE_KERNELS_MAX];
    char text[];
};

static enum status add(struct session *session, enum resource_kind kind,
                       const struct resource *fields, const char *text, uint64_t *handle,
                       struct error *error)
{
    const size_t text_size = strlen(text) + 1;
    const unsigned most = kind == RESOURCE_KERNEL ? KERNELS_MAX : HANDLES_MAX;

    if (session->resources[kind].count == most)
        return failure(error, STATUS_LIMIT, "the connection has %u %ss, which is the limit", most,
                       resource_kinds[kind].name);
    if (user_charge(session->user, QUOTA_HANDLES, 1, error))
        return error_status(error);

    struct resource *resource = malloc(sizeof *resource + text_size);
    if (resource ? handle_add(&session->resources[kind], &session->supervisor->serial, resource,
                              handle, error)
                 : failure_memory(error)) {
        user_refund(session->user, QUOTA_HANDLES, 1);
        free(resource);
        return error_status(error);
    }
    *resource = *fields;
    memcpy(resource->text, text, text_size);
    session->supervisor->resource_counts[kind]++;
    session->supervisor->resource_bytes[kind] += fields->size;
    session->resource_bytes[kind] += fields->size;
    return STATUS_OK;
}

/* Pinning and spilling make pages real, and nothing else counts them against any limit. */
static enum status check_room(const struct supervisor *supervisor, enum resource_kind kind,
                              uint64_t size, struct error *error)
{
    uint64_t taken = supervisor->resource_bytes[RESOURCE_REGION];
    struct sysinfo info;

    if (sysinfo(&info) < 0)
        return failure_errno(error, "cannot read the size of memory");
    const uint64_t limit = (uint64_t)info.totalram * info.mem_unit / 4 * 3;

    for (int residency = SLAB_UNUSED; residency <= SLAB_ON_HOST; residency++)
        taken += supervisor->slab_bytes[residency];
    if (size > limit || taken > limit - size)
        return failure(error, STATUS_LIMIT,
                       "a %s of %" PRIu64
                       " bytes is too large: regions and buffers may hold %" PRIu64
                       ", three quarters of the machine's memory, and hold %" PRIu64,
                       resource_kinds[kind].name, size, limit, taken);
    return STATUS_OK;
}

enum status resource_create_region(struct session *session, int fd, uint64_t *handle,
                                   struct error *error)
{
    struct resource fields = {.fd = fd};
    enum status status = shm_inspect(fd, &fields.size, &fields.inode, error);

    if (!status)
        status = check_room(session->supervisor, RESOURCE_REGION, fields.size, error);
    /* Past the quota a region is slower, not refused. */
    fields.pin = !status && !user_charge(session->user, QUOTA_PINNED, fields.size, error);
    if (!status)
        status = add(session, RESOURCE_REGION, &fields, "", handle, error);
    if (status) {
        user_refund(session->user, QUOTA_PINNED, fields.pin ? fields.size : 0);
        fd_close(&fd);
    }
    return status;
}

enum status resource_create_kernel(struct session *session, struct cached_kernel *kernel,
                                   uint64_t *handle, struct error *error)
{
    const struct resource fields = {.size = kernel->answer_size,
                                    .fd = -1,
                                    .kernel = kernel,
                                    .order = ++session->kernels_loaded};
    const enum status status = add(session, RESOURCE_KERNEL, &fields, "", handle, error);

    kernel->users += !status;
    return status;
}

static enum status find_kernel(const struct session *session, const char *name, uint64_t *handle,
                               struct error *error)
{
    const struct handle_table *kernels = &session->resources[RESOURCE_KERNEL];
    const struct resource *found = NULL;

    for (uint32_t i = 0; i < kernels->capacity; i++) {
        const struct resource *resource = kernels->entries[i].object;
        const char *own = resource ? resource->kernel->answer->signature.name : "";
        const char *colon = strrchr(own, ':');

        /* A step's text cannot hold a namespace. */
        if (resource && strcmp(colon ? colon + 1 : own, name) == 0 &&
            (!found || resource->order > found->order)) {
            found = resource;
            *handle = kernels->entries[i].handle;
        }
    }
    if (!found)
        return failure(error, STATUS_BAD_PIPELINE,
                       "there is no kernel \"%.64s\" here: load it on the connection, and then "
                       "open the pipeline",
                       name);
    if (!signature_is_batched(&found->kernel->answer->signature))
        return failure(error, STATUS_BAD_PIPELINE,
                       "kernel %.64s cannot be a step: its one parameter must be a cubatch_batch",
                       name);
    return STATUS_OK;
}

static void count_uses(struct session *session, const struct resource *pipeline, int change)
{
    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX; i++) {
        struct resource *kernel =
            handle_find(&session->resources[RESOURCE_KERNEL], pipeline->kernels[i]);

        if (kernel)
            kernel->pipelines += (uint32_t)change;
    }
}

enum status resource_create_pipeline(struct session *session, const char *text, uint64_t *handle,
                                     struct error *error)
{
    struct resource fields = {.fd = -1};
    struct pipeline pipeline;
    enum status status = pipeline_parse(&pipeline, text, error);

    for (unsigned i = 0, count = 0; i < pipeline.step_count && !status; i++)
        if (pipeline.steps[i].id == STEP_kernel)
            status = find_kernel(session, user_step_name(pipeline.steps[i].parameters),
                                 &fields.kernels[count++], error);
    pipeline_clear(&pipeline);
    if (!status)
        status = add(session, RESOURCE_PIPELINE, &fields, text, handle, error);
    if (!status)
        count_uses(session, &fields, 1);
    return status;
}

enum status resource_check_unused(const struct session *session, uint64_t kernel,
                                  struct error *error)
{
    const struct resource *resource = handle_find(&session->resources[RESOURCE_KERNEL], kernel);

    if (resource && resource->pipelines)
        return failure(error, STATUS_BAD_REQUEST,
                       "kernel %.64s is a step of an open pipeline: close that first",
                       resource->kernel->answer->signature.name);
    return STATUS_OK;
}

void slab_move(struct supervisor *supervisor, struct slab *slab, enum residency residency, int fd)
{
    supervisor->slab_bytes[slab->residency] -= slab->size;
    supervisor->slab_bytes[residency] += slab->size;
    fd_close(&slab->fd);
    slab->residency = residency;
    slab->fd = fd;
}

static struct slab *create_slab(struct session *session, uint64_t size, struct error *error)
{
    if (check_room(session->supervisor, RESOURCE_BUFFER, size, error))
        return NULL;
    size = round_up(size, SLAB_GRANULE_BYTES);
    if (user_charge(session->user, QUOTA_SPILLED, size, error))
        return NULL;

    struct slab *slab = calloc(1, sizeof *slab);
    if (slab ? handle_add(&session->slabs, &session->supervisor->serial, slab, &slab->handle, error)
             : failure_memory(error)) {
        user_refund(session->user, QUOTA_SPILLED, size);
        free(slab);
        return NULL;
    }
    slab->size = size;
    slab->fd = -1;
    session->supervisor->slab_bytes[SLAB_UNUSED] += size;
    return slab;
}

static void destroy_slab_if_empty(struct session *session, struct slab *slab)
{
    if (slab->buffer_count)
        return;
    session->open_slab = session->open_slab == slab ? NULL : session->open_slab;
    session->supervisor->slab_bytes[slab->residency] -= slab->size;
    user_refund(session->user, QUOTA_SPILLED, slab->size);
    handle_remove(&session->slabs, slab->handle);
    fd_close(&slab->fd);
    free(slab);
}

enum status resource_create_buffer(struct session *session, uint64_t size, uint64_t *handle,
                                   struct error *error)
{
    const bool shares = size <= SHARED_BUFFER_BYTES_MAX;
    struct slab *slab = shares ? session->open_slab : NULL;

    if (size == 0)
        return failure(error, STATUS_BAD_REQUEST, "a buffer cannot be empty");
    if (!slab || size > slab->size - slab->cut_bytes)
        slab = create_slab(session, size, error);
    if (!slab)
        return error_status(error);

    const struct resource fields = {
        .size = size, .fd = -1, .slab = slab, .offset = slab->cut_bytes};
    const enum status status = add(session, RESOURCE_BUFFER, &fields, "", handle, error);
    if (!status) {
        slab->buffer_count++;
        slab->cut_bytes += round_up(size, BUFFER_ALIGNMENT);
        session->open_slab = shares ? slab : session->open_slab;
    }
    destroy_slab_if_empty(session, slab);
    return status;
}

static void leave_slab(struct session *session, struct slab **slab)
{
    if (*slab) {
        (*slab)->buffer_count--;
        destroy_slab_if_empty(session, *slab);
    }
    *slab = NULL;
}

static void drop_state(struct session *session, struct resource *pipeline, struct slab **slab)
{
    leave_slab(session, slab);
    if (!pipeline->slab) {
        pipeline->slab = pipeline->other_state;
        pipeline->other_state = NULL;
    }
}

/* One of a pipeline's two slabs will go, so the quota need not have room for both. */
static struct slab *create_state(struct session *session, const struct slab *replaced,
                                 uint64_t size, struct error *error)
{
    const uint64_t credit = replaced ? replaced->size : 0;

    user_refund(session->user, QUOTA_SPILLED, credit);
    struct slab *slab = create_slab(session, size, error);
    session->user->used[QUOTA_SPILLED] += credit;
    if (slab)
        slab->buffer_count = 1;
    else if (error->status != STATUS_NO_MEMORY)
        (void)failure(error, STATUS_QUOTA, "there is no room for the pipeline's state: %s",
                      error->message);
    return slab;
}

enum status resource_move_state(struct session *session, const struct slab_info *moved, int fd,
                                struct error *error)
{
    struct resource *pipeline = handle_find(&session->resources[RESOURCE_PIPELINE], moved->handle);
    struct slab **slab = !pipeline ? NULL
                         : !pipeline->slab || pipeline->slab->size == moved->size
                             ? &pipeline->slab
                             : &pipeline->other_state;

    if (!slab || (*slab && (*slab)->size != moved->size)) {
        fd_close(&fd);
        return failure(error, STATUS_BAD_HANDLE, "the slab has been freed");
    }
    if (moved->residency == SLAB_UNUSED) {
        drop_state(session, pipeline, slab);
        return STATUS_OK;
    }
    if (!*slab && !(*slab = create_state(session, pipeline->slab, moved->size, error))) {
        fd_close(&fd);
        return error_status(error);
    }
    slab_move(session->supervisor, *slab, moved->residency, fd);
    return STATUS_OK;
}

bool resource_has_state(const struct session *session, uint64_t pipeline)
{
    const struct resource *resource = handle_find(&session->resources[RESOURCE_PIPELINE], pipeline);

    return resource && resource->slab;
}

void resources_drop_uncommitted_states(struct session *session)
{
    const struct handle_table *pipelines = &session->resources[RESOURCE_PIPELINE];

    for (uint32_t i = 0; i < pipelines->capacity; i++) {
        struct resource *pipeline = pipelines->entries[i].object;

        if (!pipeline || !pipeline->slab)
            continue;
        const uint64_t *kept = journal_kept(session->journal, pipelines->entries[i].handle);
        const uint64_t size = kept ? kept[JOURNAL_STATE_SLAB_SIZE] : 0;

        if (pipeline->other_state && pipeline->other_state->size != size)
            drop_state(session, pipeline, &pipeline->other_state);
        if (pipeline->slab->size != size)
            drop_state(session, pipeline, &pipeline->slab);
    }
}

void resource_destroy(struct session *session, enum resource_kind kind, uint64_t handle)
{
    struct resource *resource = handle_remove(&session->resources[kind], handle);

    if (!resource)
        return;
    session->supervisor->resource_counts[kind]--;
    session->supervisor->resource_bytes[kind] -= resource->size;
    session->resource_bytes[kind] -= resource->size;
    user_refund(session->user, QUOTA_HANDLES, 1);
    user_refund(session->user, QUOTA_PINNED, resource->pin ? resource->size : 0);
    leave_slab(session, &resource->slab);
    leave_slab(session, &resource->other_state);
    count_uses(session, resource, -1);
    if (resource->kernel)
        kernel_cache_release(resource->kernel);
    fd_close(&resource->fd);
    free(resource);
}

void resource_describe(const struct resource *resource, struct message *message,
                       struct wire_fds *fds)
{
    const int fd = resource->slab     ? resource->slab->fd
                   : resource->kernel ? resource->kernel->answer_fd
                                      : resource->fd;

    struct slab_info slab = {.is_state = message->type == MESSAGE_OPEN};

    if (resource->slab) {
        slab.handle = slab.is_state ? message->handle : resource->slab->handle;
        slab.size = resource->slab->size;
        slab.residency = resource->slab->residency;
    }
    if (message->type == MESSAGE_MAP) {
        message->region = (struct region_info){resource->size, resource->inode, resource->pin};
    } else if (resource->kernel) {
        message->kernel = (struct kernel_info){resource->kernel->id, resource->size,
                                               resource->kernel->quarantined_until_ns};
    } else if (message->type == MESSAGE_OPEN) {
        memcpy(message->pipeline.kernels, resource->kernels, sizeof resource->kernels);
        message->pipeline.state = slab;
    } else {
        message->buffer = (struct buffer_info){resource->offset, resource->size, slab};
    }
    message_set_text(message, resource->text);
    *fds = (struct wire_fds){.fds = {fd}, .count = fd >= 0};
}

const struct slab *resource_find_slab(const struct session *session, uint64_t buffer)
{
    const struct resource *resource = handle_find(&session->resources[RESOURCE_BUFFER], buffer);

    return resource ? resource->slab : NULL;
}

bool resource_is_lost(const struct session *session, uint64_t buffer)
{
    return atomic_load(journal_lost_mark(session->journal, buffer)) == buffer;
}
