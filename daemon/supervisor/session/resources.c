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

struct asset {
    uint64_t size;
    /* A region's. */
    int fd;
    bool pin;
    uint64_t inode;
    /* A buffer's. A pipeline may have a slab too, for its state. */
    struct slab *slab;
    uint64_t offset;
    bool lost;
    uint64_t doubter; /* the position, from 1, of a job that left it part written */
    /* A kernel's. */
    struct catalog_entry *kernel;
    uint64_t order;
    uint32_t pipelines;
    /* A pipeline's. */
    uint64_t kernels[PIPELINE_KERNELS_MAX];
    char text[];
};

static enum status add(struct session *session, enum asset_kind kind, const struct asset *fields,
                       const char *text, uint64_t *handle, struct error *error)
{
    const size_t text_size = strlen(text) + 1;
    const unsigned most = kind == ASSET_KERNEL ? KERNELS_MAX : HANDLES_MAX;

    if (session->assets[kind].count == most)
        return failure(error, STATUS_LIMIT, "the connection has %u %ss, which is the limit", most,
                       asset_kinds[kind].name);
    if (user_charge(session->user, QUOTA_HANDLES, 1, error))
        return error_status(error);

    struct asset *asset = malloc(sizeof *asset + text_size);
    if (asset
            ? handle_add(&session->assets[kind], &session->supervisor->serial, asset, handle, error)
            : failure_memory(error)) {
        user_refund(session->user, QUOTA_HANDLES, 1);
        free(asset);
        return error_status(error);
    }
    *asset = *fields;
    memcpy(asset->text, text, text_size);
    session->supervisor->asset_counts[kind]++;
    session->supervisor->asset_bytes[kind] += fields->size;
    session->asset_bytes[kind] += fields->size;
    return STATUS_OK;
}

/* Pinning and spilling make pages real, and nothing else counts them against any limit. */
static enum status check_room(const struct supervisor *supervisor, enum asset_kind kind,
                              uint64_t size, struct error *error)
{
    uint64_t taken = supervisor->asset_bytes[ASSET_REGION];
    struct sysinfo info;

    if (sysinfo(&info) < 0)
        return failure_errno(error, "cannot read the size of memory");
    const uint64_t limit = (uint64_t)info.totalram * info.mem_unit / 4 * 3;

    for (int place = SLAB_UNUSED; place <= SLAB_ON_HOST; place++)
        taken += supervisor->slab_bytes[place];
    if (size > limit || taken > limit - size)
        return failure(error, STATUS_LIMIT,
                       "a %s of %" PRIu64
                       " bytes is too large: regions and buffers may hold %" PRIu64
                       ", three quarters of the machine's memory, and hold %" PRIu64,
                       asset_kinds[kind].name, size, limit, taken);
    return STATUS_OK;
}

enum status asset_create_region(struct session *session, int fd, uint64_t *handle,
                                struct error *error)
{
    struct asset fields = {.fd = fd};
    enum status status = shm_inspect(fd, &fields.size, &fields.inode, error);

    if (!status)
        status = check_room(session->supervisor, ASSET_REGION, fields.size, error);
    /* Past the quota a region is slower, not refused. */
    fields.pin = !status && !user_charge(session->user, QUOTA_PINNED, fields.size, error);
    if (!status)
        status = add(session, ASSET_REGION, &fields, "", handle, error);
    if (status) {
        user_refund(session->user, QUOTA_PINNED, fields.pin ? fields.size : 0);
        fd_close(&fd);
    }
    return status;
}

enum status asset_create_kernel(struct session *session, struct catalog_entry *kernel,
                                uint64_t *handle, struct error *error)
{
    const struct asset fields = {.size = kernel->answer_size,
                                 .fd = -1,
                                 .kernel = kernel,
                                 .order = ++session->kernels_loaded};
    const enum status status = add(session, ASSET_KERNEL, &fields, "", handle, error);

    kernel->users += !status;
    return status;
}

static enum status find_kernel(const struct session *session, const char *name, uint64_t *handle,
                               struct error *error)
{
    const struct handle_table *kernels = &session->assets[ASSET_KERNEL];
    const struct asset *found = NULL;

    for (uint32_t i = 0; i < kernels->capacity; i++) {
        const struct asset *asset = kernels->entries[i].object;
        const char *own = asset ? asset->kernel->answer->signature.name : "";
        const char *colon = strrchr(own, ':');

        /* A step's text cannot hold a namespace. */
        if (asset && strcmp(colon ? colon + 1 : own, name) == 0 &&
            (!found || asset->order > found->order)) {
            found = asset;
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

static void count_uses(struct session *session, const struct asset *pipeline, int change)
{
    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX; i++) {
        struct asset *kernel = handle_find(&session->assets[ASSET_KERNEL], pipeline->kernels[i]);

        if (kernel)
            kernel->pipelines += (uint32_t)change;
    }
}

enum status asset_create_pipeline(struct session *session, const char *text, uint64_t *handle,
                                  struct error *error)
{
    struct asset fields = {.fd = -1};
    struct pipeline pipeline;
    enum status status = pipeline_parse(&pipeline, text, error);

    for (unsigned i = 0, count = 0; i < pipeline.step_count && !status; i++)
        if (pipeline.steps[i].id == STEP_kernel)
            status = find_kernel(session, user_step_name(pipeline.steps[i].parameters),
                                 &fields.kernels[count++], error);
    pipeline_clear(&pipeline);
    if (!status)
        status = add(session, ASSET_PIPELINE, &fields, text, handle, error);
    if (!status)
        count_uses(session, &fields, 1);
    return status;
}

enum status asset_check_unused(const struct session *session, uint64_t kernel, struct error *error)
{
    const struct asset *asset = handle_find(&session->assets[ASSET_KERNEL], kernel);

    if (asset && asset->pipelines)
        return failure(error, STATUS_BAD_REQUEST,
                       "kernel %.64s is a step of an open pipeline: close that first",
                       asset->kernel->answer->signature.name);
    return STATUS_OK;
}

void slab_move(struct supervisor *supervisor, struct slab *slab, enum slab_place place, int fd)
{
    supervisor->slab_bytes[slab->place] -= slab->size;
    supervisor->slab_bytes[place] += slab->size;
    fd_close(&slab->fd);
    slab->place = place;
    slab->fd = fd;
}

static struct slab *create_slab(struct session *session, uint64_t size, struct error *error)
{
    if (check_room(session->supervisor, ASSET_BUFFER, size, error))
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
    session->supervisor->slab_bytes[slab->place] -= slab->size;
    user_refund(session->user, QUOTA_SPILLED, slab->size);
    handle_remove(&session->slabs, slab->handle);
    fd_close(&slab->fd);
    free(slab);
}

enum status asset_create_buffer(struct session *session, uint64_t size, uint64_t *handle,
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

    const struct asset fields = {.size = size, .fd = -1, .slab = slab, .offset = slab->cut_bytes};
    const enum status status = add(session, ASSET_BUFFER, &fields, "", handle, error);
    if (!status) {
        slab->buffer_count++;
        slab->cut_bytes += round_up(size, BUFFER_ALIGNMENT);
        session->open_slab = shares ? slab : session->open_slab;
    }
    destroy_slab_if_empty(session, slab);
    return status;
}

static void leave_slab(struct session *session, struct asset *asset)
{
    if (asset->slab) {
        asset->slab->buffer_count--;
        destroy_slab_if_empty(session, asset->slab);
    }
    asset->slab = NULL;
}

enum status asset_find_state(struct session *session, uint64_t pipeline, uint64_t size, bool wanted,
                             struct slab **slab, struct error *error)
{
    struct asset *asset = handle_find(&session->assets[ASSET_PIPELINE], pipeline);

    *slab = asset && asset->slab && asset->slab->size == size ? asset->slab : NULL;
    if (*slab || !asset || !wanted)
        return STATUS_OK;
    leave_slab(session, asset);
    *slab = asset->slab = create_slab(session, size, error);
    if (!*slab)
        return error->status == STATUS_NO_MEMORY
                   ? STATUS_NO_MEMORY
                   : failure(error, STATUS_QUOTA, "there is no room for the pipeline's state: %s",
                             error->message);
    asset->slab->buffer_count = 1;
    return STATUS_OK;
}

void asset_destroy(struct session *session, enum asset_kind kind, uint64_t handle)
{
    struct asset *asset = handle_remove(&session->assets[kind], handle);

    if (!asset)
        return;
    session->supervisor->asset_counts[kind]--;
    session->supervisor->asset_bytes[kind] -= asset->size;
    session->asset_bytes[kind] -= asset->size;
    user_refund(session->user, QUOTA_HANDLES, 1);
    user_refund(session->user, QUOTA_PINNED, asset->pin ? asset->size : 0);
    leave_slab(session, asset);
    count_uses(session, asset, -1);
    if (asset->kernel)
        catalog_release(asset->kernel);
    fd_close(&asset->fd);
    free(asset);
}

void asset_describe(const struct asset *asset, struct message *message, struct wire_fds *fds)
{
    const int fd = asset->slab     ? asset->slab->fd
                   : asset->kernel ? asset->kernel->answer_fd
                                   : asset->fd;

    message->size = asset->size;
    message->inode = asset->inode;
    message->pin = asset->pin;
    message->offset = asset->offset;
    message->lost = asset->lost;
    memcpy(message->kernels, asset->kernels, sizeof message->kernels);
    if (asset->kernel) {
        message->program = asset->kernel->id;
        message->quarantined_until_ns = asset->kernel->quarantined_until_ns;
    }
    if (asset->slab) {
        message->slab = asset->slab->handle;
        message->slab_size = asset->slab->size;
        message->place = asset->slab->place;
    }
    message_set_text(message, asset->text);
    *fds = (struct wire_fds){.fds = {fd}, .count = fd >= 0};
}

const struct slab *asset_find_slab(const struct session *session, uint64_t buffer)
{
    const struct asset *asset = handle_find(&session->assets[ASSET_BUFFER], buffer);

    return asset ? asset->slab : NULL;
}

bool asset_is_lost(const struct session *session, uint64_t buffer)
{
    const struct asset *asset = handle_find(&session->assets[ASSET_BUFFER], buffer);

    return asset && asset->lost;
}

void asset_doubt_buffer(struct session *session, uint64_t buffer, uint32_t slot, bool doomed)
{
    struct asset *asset = handle_find(&session->assets[ASSET_BUFFER], buffer);

    if (asset) {
        asset->lost |= doomed;
        asset->doubter = journal_position(session->journal, slot) + 1;
    }
}

void assets_lose_doubted(struct session *session, uint32_t slot)
{
    const struct handle_table *buffers = &session->assets[ASSET_BUFFER];

    for (uint32_t i = 0; i < buffers->capacity; i++) {
        struct asset *asset = buffers->entries[i].object;

        if (asset)
            asset->lost |= asset->doubter == journal_position(session->journal, slot) + 1;
    }
}
