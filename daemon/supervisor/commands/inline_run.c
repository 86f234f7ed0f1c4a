#include "daemon/supervisor/commands/inline_run.h"

#include "daemon/supervisor/commands/inline_job.h"
#include "daemon/supervisor/commands/reply.h"
#include "daemon/supervisor/session/uv_status.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <string.h>

#define REGION_BYTES_MIN (64 * KIB)
/* These are the client's end of the doorbell, and memory that the session has yet to take. */
#define RUN_DESCRIPTORS 2U

/* A pipeline in the inline session. A pipeline that the caller has opened for its ring belongs to
 * another session, so `run` opens the same text again here. */
struct inline_pipeline {
    struct list link;
    uint64_t public_handle; /* what the caller calls it; 0 for the text of the last plain `run` */
    uint64_t handle;        /* 0 until the session has it */
    struct model_holds models;
    char text[];
};

struct inline_region {
    void *memory;
    uint64_t bytes;
    int fd;          /* of new memory, until the session takes it */
    uint64_t handle; /* of the region that the session has, or 0 */
};

enum goal {
    GOAL_RUN,
    GOAL_OPEN,
    GOAL_CLOSE,
};

struct inline_run {
    struct caller *caller;
    struct session *session;
    struct session_owner owner;
    struct ring ring;
    uint64_t submitted;
    int doorbell;
    uv_poll_t poll;
    struct inline_region region;
    struct list pipelines;
    /* The present request. The session changes one thing at a time until its goal can be met. */
    enum goal goal;
    struct inline_pipeline *wanted;   /* It joins `pipelines` once the session has it. */
    struct inline_pipeline *unwanted; /* It is closed first. */
    struct inline_job job;
    bool running; /* The job is in the ring. */
};

static void drop_memory(struct inline_region *region)
{
    shm_unmap(region->memory, region->bytes);
    fd_close(&region->fd);
    region->memory = NULL;
    region->bytes = 0;
}

static void free_pipeline(struct inline_pipeline *pipeline)
{
    model_holds_clear(&pipeline->models);
    free(pipeline);
}

static void end_request(struct inline_run *run)
{
    if (run->wanted && !run->wanted->handle)
        free_pipeline(run->wanted);
    run->wanted = run->unwanted = NULL;
    /* Memory that the session never got must not be mistaken for its region. */
    if (!run->region.handle)
        drop_memory(&run->region);
    inline_job_clear(&run->job);
}

static void free_run(struct inline_run *run)
{
    end_request(run);
    list_for_each (node, &run->pipelines)
        free_pipeline(container_of(node, struct inline_pipeline, link));
    drop_memory(&run->region);
    ring_unmap(&run->ring);
    fd_close(&run->doorbell);
    free(run);
}

static void on_closed(uv_handle_t *handle)
{
    free_run(container_of((uv_poll_t *)handle, struct inline_run, poll));
}

const struct session *inline_run_session(const struct inline_run *run)
{
    return run ? run->session : NULL;
}

void inline_run_close(struct inline_run *run)
{
    if (!run)
        return;
    session_close(run->session);
    uv_close((uv_handle_t *)&run->poll, on_closed);
    fd_close(&run->doorbell);
    fd_close(&run->region.fd);
    user_refund_descriptors(run->caller->user, RUN_DESCRIPTORS);
}

static struct inline_pipeline *find_pipeline(const struct inline_run *run, uint64_t public_handle)
{
    list_for_each (node, &run->pipelines)
        if (container_of(node, struct inline_pipeline, link)->public_handle == public_handle)
            return container_of(node, struct inline_pipeline, link);
    return NULL;
}

bool inline_run_has_pipeline(const struct inline_run *run, uint64_t handle)
{
    return run && handle && find_pipeline(run, handle);
}

static void submit(struct inline_run *run)
{
    run->ring.jobs[0] =
        inline_job_encode(&run->job, run->wanted->handle, run->region.handle, run->region.memory);
    atomic_store(&run->ring.header->priority, run->job.priority);
    run->running = true;
    /* Nothing is in flight, so the queue is empty. The session holds the doorbell's other end. */
    (void)ring_queue_arm(&run->ring.completed, run->submitted);
    ring_queue_put(&run->ring.submitted, run->submitted, 0);
    if (ring_queue_publish(&run->ring.submitted, ++run->submitted))
        (void)doorbell_ring(run->doorbell);
}

/* Begins the next change that a run or an open needs, or else submits the job. */
static enum status advance(struct inline_run *run, struct error *error)
{
    struct inline_region *region = &run->region;
    const int fd = region->fd;

    if (run->unwanted)
        return session_remove(run->session, RESOURCE_PIPELINE, run->unwanted->handle, error);
    if (!run->wanted->handle)
        return session_add_pipeline(run->session, run->wanted->text, &run->wanted->models, error);
    if (fd < 0) {
        submit(run);
        return STATUS_OK;
    }
    if (region->handle)
        return session_remove(run->session, RESOURCE_REGION, region->handle, error);
    region->fd = -1;
    return session_add_region(run->session, fd, error);
}

/* Notes a change that the session has made. Returns the public handle of a pipeline that it opened
 * or closed. */
static uint64_t note_change(struct inline_run *run, const struct change *change)
{
    uint64_t public_handle = 0;

    if (change->type == MESSAGE_CLOSE) {
        public_handle = run->unwanted->public_handle;
        list_remove(&run->unwanted->link);
        free_pipeline(run->unwanted);
        run->unwanted = NULL;
    } else if (change->type == MESSAGE_OPEN) {
        run->wanted->handle = change->handle;
        if (run->goal == GOAL_OPEN)
            public_handle = run->wanted->public_handle = change->handle;
        list_append(&run->pipelines, &run->wanted->link);
    } else {
        run->region.handle = change->type == MESSAGE_MAP ? change->handle : 0;
    }
    return public_handle;
}

static enum status go_on(struct inline_run *run, const struct change *change, struct error *error)
{
    struct caller *caller = run->caller;
    const uint64_t public_handle = note_change(run, change);
    cJSON *result = caller->reply.result;

    if (run->goal == GOAL_RUN)
        return advance(run, error);
    end_request(run);
    if (public_handle != change->handle)
        return session_remove(caller->session, RESOURCE_PIPELINE, public_handle, error);
    caller->reply.result = NULL;
    reply_succeed(caller, json_keep_if(result, json_add_u64(result, "handle", public_handle)));
    return STATUS_OK;
}

static void on_changed(struct session_owner *owner, const struct change *change,
                       const struct error *error)
{
    struct inline_run *run = container_of(owner, struct inline_run, owner);
    struct error next;

    if (!error && go_on(run, change, &next))
        error = &next;
    if (error) {
        end_request(run);
        reply_fail(run->caller, error);
    }
}

static void on_broken(struct session_owner *owner)
{
    struct caller *caller = container_of(owner, struct inline_run, owner)->caller;

    caller->transport->disconnect(caller);
}

static void on_doorbell(uv_poll_t *poll, int result, int events)
{
    struct inline_run *run = container_of(poll, struct inline_run, poll);

    (void)events;
    if (result < 0 || !doorbell_clear(run->doorbell)) {
        run->caller->transport->disconnect(run->caller);
        return;
    }
    if (!run->running || ring_queue_arm(&run->ring.completed, run->submitted - 1))
        return;

    struct error error = {.status = (enum status)run->ring.results[0].status};
    cJSON *reply = error.status ? NULL : inline_job_reply(&run->job, run->region.memory);
    run->running = false;
    end_request(run);
    if (error.status) {
        ring_read_message(&run->ring, 0, error.message);
        reply_fail(run->caller, &error);
    } else {
        reply_succeed(run->caller, reply);
    }
}

/* Makes the caller's `inline_run`, unless it has one. */
static enum status create(struct caller *caller, struct error *error)
{
    if (caller->inline_run)
        return STATUS_OK;
    struct inline_run *run = calloc(1, sizeof *run);
    if (run ? user_charge_descriptors(caller->user, RUN_DESCRIPTORS, error)
            : failure_memory(error)) {
        free(run);
        return error_status(error);
    }
    run->caller = caller;
    run->owner = (struct session_owner){on_changed, on_broken};
    run->doorbell = run->region.fd = -1;
    list_init(&run->pipelines);
    if (caller_create_session(caller, &run->owner, 1, &run->session, &run->doorbell, error) ||
        ring_map(&run->ring, run->session->ring_fd, 1, error) ||
        status_from_uv(uv_poll_init(caller->context->loop, &run->poll, run->doorbell),
                       "watch a doorbell", error)) {
        if (run->session)
            session_close(run->session);
        user_refund_descriptors(caller->user, RUN_DESCRIPTORS);
        free_run(run);
        return error_status(error);
    }
    if (status_from_uv(uv_poll_start(&run->poll, UV_READABLE, on_doorbell), "watch a doorbell",
                       error)) {
        inline_run_close(run);
        return error_status(error);
    }
    caller->inline_run = run;
    return STATUS_OK;
}

static enum status reserve_memory(struct inline_region *region, uint64_t needed,
                                  struct error *error)
{
    const uint64_t bytes = round_up(needed + needed / 4 + 1, REGION_BYTES_MIN);

    if (region->memory && needed <= region->bytes)
        return STATUS_OK;
    drop_memory(region);
    if (shm_create("cubatch-inline", bytes, &region->fd, error) ||
        shm_map(region->fd, bytes, &region->memory, error)) {
        fd_close(&region->fd);
        return error_status(error);
    }
    region->bytes = bytes;
    return STATUS_OK;
}

static enum status want_new_pipeline(struct inline_run *run, uint64_t public_handle,
                                     const char *text, struct error *error)
{
    run->wanted = calloc(1, sizeof *run->wanted + strlen(text) + 1);
    if (!run->wanted)
        return failure_memory(error);
    list_init(&run->wanted->link);
    run->wanted->public_handle = public_handle;
    run->wanted->models = model_holds_copy(&run->caller->models.held);
    memcpy(run->wanted->text, text, strlen(text) + 1);
    return STATUS_OK;
}

/* Finds the text of the request's pipeline. `handle` stays 0 if the request gives the text itself.
 */
static enum status find_text(const struct caller *caller, const cJSON *request, uint64_t *handle,
                             const char **text, struct error *error)
{
    if (!cJSON_GetObjectItemCaseSensitive(request, "handle"))
        return json_get_string(request, "pipeline", true, text, error);
    if (cJSON_GetObjectItemCaseSensitive(request, "pipeline"))
        return failure(error, STATUS_BAD_REQUEST,
                       "%s takes a \"pipeline\" or a \"handle\", not both",
                       cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(request, "cmd")));
    if (json_get_u64(request, "handle", true, handle, error))
        return error_status(error);

    const char *opened =
        caller->session ? resource_find_text(&caller->session->resources, *handle) : NULL;
    if (opened)
        *text = opened;
    else if (inline_run_has_pipeline(caller->inline_run, *handle))
        *text = find_pipeline(caller->inline_run, *handle)->text;
    else
        return failure(error, STATUS_BAD_HANDLE,
                       "pipeline %" PRIu64 " is closed or not this connection's", *handle);
    return STATUS_OK;
}

/* Returns the models that a pipeline was opened with, or NULL if `handle` is 0. */
static const struct model_holds *find_models(const struct caller *caller, uint64_t handle)
{
    if (inline_run_has_pipeline(caller->inline_run, handle))
        return &find_pipeline(caller->inline_run, handle)->models;
    return handle ? resource_find_models(&caller->session->resources, handle) : NULL;
}

enum status inline_run_find_pipeline(const struct caller *caller, const cJSON *request,
                                     const char **text, const struct model_holds **models,
                                     struct error *error)
{
    uint64_t handle = 0;

    if (find_text(caller, request, &handle, text, error))
        return error_status(error);
    *models = find_models(caller, handle);
    return STATUS_OK;
}

static enum status begin_run(struct inline_run *run, const cJSON *request, uint64_t handle,
                             const char *text, struct error *error)
{
    struct inline_pipeline *known = find_pipeline(run, handle);

    run->goal = GOAL_RUN;
    if (inline_job_read(&run->job, request, text, find_models(run->caller, handle), run->caller,
                        error))
        return error_status(error);
    if (run->job.priority == RING_HIGH_PRIORITY && !run->session->allows_high_priority)
        return failure(error, STATUS_DENIED, HIGH_PRIORITY_DENIED_TEXT);
    if (handle && run->job.pipeline.kernel_steps)
        return failure(error, STATUS_BAD_PIPELINE,
                       "a pipeline with a kernel step runs only through the ring");
    if (known && strcmp(known->text, text) == 0 &&
        memcmp(&known->models, &run->caller->models.held, sizeof known->models) == 0)
        run->wanted = known;
    else if (want_new_pipeline(run, handle, text, error))
        return error_status(error);
    else
        run->unwanted = known;
    if (reserve_memory(&run->region, run->job.bytes, error) ||
        inline_job_fill(&run->job, request, run->region.memory, error))
        return error_status(error);
    return advance(run, error);
}

static enum status end_request_if_failed(struct inline_run *run, enum status status)
{
    if (status)
        end_request(run);
    return status;
}

enum status inline_run_start(struct caller *caller, const cJSON *request, struct error *error)
{
    const char *text = "";
    uint64_t handle = 0;

    if (find_text(caller, request, &handle, &text, error) || create(caller, error))
        return error_status(error);
    return end_request_if_failed(caller->inline_run,
                                 begin_run(caller->inline_run, request, handle, text, error));
}

enum status inline_run_open(struct caller *caller, const char *text, struct error *error)
{
    if (create(caller, error) || want_new_pipeline(caller->inline_run, 0, text, error))
        return error_status(error);
    caller->inline_run->goal = GOAL_OPEN;
    return end_request_if_failed(caller->inline_run, advance(caller->inline_run, error));
}

enum status inline_run_close_pipeline(struct caller *caller, uint64_t handle, struct error *error)
{
    struct inline_run *run = caller->inline_run;

    run->goal = GOAL_CLOSE;
    run->unwanted = find_pipeline(run, handle);
    return end_request_if_failed(run, advance(run, error));
}
