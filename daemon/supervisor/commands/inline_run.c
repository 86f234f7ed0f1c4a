#include "daemon/supervisor/commands/inline_run.h"

#include "daemon/supervisor/commands/items.h"
#include "daemon/supervisor/commands/reply.h"
#include "daemon/supervisor/session/uv_status.h"
#include "proto/ring.h"
#include "proto/util/base64.h"
#include "proto/util/shm.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define REGION_BYTES_MIN (64 * KIB)
#define OUTPUT_ALIGNMENT 256U

struct inline_run {
    struct caller *caller;
    struct session *session;
    struct session_owner owner;
    struct ring ring;
    uint64_t submitted;
    bool running; /* a job is in the ring */
    int doorbell;
    uv_poll_t poll;
    /* What the present request needs. Each is given to the session before the job runs. */
    char text[PIPELINE_TEXT_MAX + 1];
    void *memory;
    uint64_t memory_bytes;
    int memory_fd; /* until the session takes it */
    bool new_text;
    struct shape in;
    struct shape out;
    bool has_second;
    size_t second_size;
    /* What the session has; 0 for none. */
    uint64_t handles[RESOURCE_KINDS];
    enum resource_kind changing;
};

static void drop_memory(struct inline_run *run)
{
    shm_unmap(run->memory, run->memory_bytes);
    fd_close(&run->memory_fd);
    run->memory = NULL;
    run->memory_bytes = 0;
}

static void free_run(struct inline_run *run)
{
    drop_memory(run);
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
    if (run) {
        session_close(run->session);
        uv_close((uv_handle_t *)&run->poll, on_closed);
    }
}

static uint64_t output_offset(const struct inline_run *run)
{
    return round_up(run->in.size, OUTPUT_ALIGNMENT);
}

static uint64_t second_offset(const struct inline_run *run)
{
    return output_offset(run) + round_up(run->out.size, OUTPUT_ALIGNMENT);
}

static void submit(struct inline_run *run)
{
    const uint64_t region = run->handles[RESOURCE_REGION];

    run->ring.jobs[0] =
        (struct ring_job){.pipeline = run->handles[RESOURCE_PIPELINE],
                          .width = run->in.width,
                          .height = run->in.height,
                          .format = run->in.format,
                          .matrix = run->in.matrix,
                          .range = run->in.range,
                          .input_spans = 1,
                          .output_spans = 1,
                          .second_spans = run->has_second,
                          .spans = {{region, 0, run->in.size, 0},
                                    {region, output_offset(run), run->out.size, 0},
                                    {region, second_offset(run), run->second_size, 0}}};
    run->running = true;
    /* Nothing is in flight, so the queue is empty, and the session holds the other end. */
    (void)ring_queue_arm(&run->ring.completed, run->submitted);
    ring_queue_put(&run->ring.submitted, run->submitted, 0);
    if (ring_queue_publish(&run->ring.submitted, ++run->submitted))
        (void)doorbell_ring(run->doorbell);
}

/* Takes the next step towards running the job. */
static enum status advance(struct inline_run *run, struct error *error)
{
    if (!run->new_text && run->memory_fd < 0) {
        submit(run);
        return STATUS_OK;
    }
    run->changing = run->new_text ? RESOURCE_PIPELINE : RESOURCE_REGION;
    if (run->handles[run->changing])
        return session_remove(run->session, run->changing, run->handles[run->changing], error);
    if (run->new_text)
        return session_add_pipeline(run->session, run->text, error);

    int fd = run->memory_fd;
    run->memory_fd = -1;
    return session_add_region(run->session, fd, error);
}

/* After a failed change: memory that the session never got must not be taken for its region. */
static void forget_unshared_memory(struct inline_run *run)
{
    if (!run->handles[RESOURCE_REGION])
        drop_memory(run);
}

static void on_changed(struct session_owner *owner, const struct change *change,
                       const struct error *error)
{
    struct inline_run *run = container_of(owner, struct inline_run, owner);
    uint64_t *held = &run->handles[run->changing];
    struct error next;

    if (!error) {
        *held = *held == change->handle ? 0 : change->handle;
        if (*held && run->changing == RESOURCE_PIPELINE)
            run->new_text = false;
        error = advance(run, &next) ? &next : NULL;
    }
    if (error) {
        forget_unshared_memory(run);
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
    const struct ring_result *outcome = &run->ring.results[0];
    struct error error;

    (void)events;
    if (result < 0 || !doorbell_clear(run->doorbell)) {
        run->caller->transport->disconnect(run->caller);
        return;
    }
    if (!run->running || ring_queue_arm(&run->ring.completed, run->submitted - 1))
        return;
    run->running = false;
    if (outcome->status) {
        error.status = (enum status)outcome->status;
        ring_read_message(&run->ring, 0, error.message);
        reply_fail(run->caller, &error);
    } else {
        reply_succeed(run->caller,
                      item_result_json(&run->out, (uint8_t *)run->memory + output_offset(run),
                                       outcome->record));
    }
}

static enum status create(struct caller *caller, struct error *error)
{
    struct inline_run *run = calloc(1, sizeof *run);

    if (!run)
        return failure_memory(error);
    run->caller = caller;
    run->owner = (struct session_owner){on_changed, on_broken};
    run->doorbell = run->memory_fd = -1;
    if (session_create(caller->context->sessions, &run->owner, caller->user, 1, &run->session,
                       &run->doorbell, error) ||
        ring_map(&run->ring, run->session->ring_fd, 1, error) ||
        status_from_uv(uv_poll_init(caller->context->loop, &run->poll, run->doorbell),
                       "watch a doorbell", error)) {
        if (run->session)
            session_close(run->session);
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

static enum status reserve_memory(struct inline_run *run, struct error *error)
{
    const uint64_t needed = second_offset(run) + run->second_size;
    const uint64_t bytes = round_up(needed + needed / 4 + 1, REGION_BYTES_MIN);

    if (run->memory && needed <= run->memory_bytes)
        return STATUS_OK;
    drop_memory(run);
    if (shm_create("cubatch-inline", bytes, &run->memory_fd, error) ||
        shm_map(run->memory_fd, bytes, &run->memory, error)) {
        fd_close(&run->memory_fd);
        return error_status(error);
    }
    run->memory_bytes = bytes;
    return STATUS_OK;
}

static enum status read_request(const cJSON *request, struct item *item, const char **data,
                                struct error *error)
{
    size_t size = 0;

    if (json_get_string(request, "data", true, data, error) ||
        base64_decode(*data, NULL, &size, error) || item_read(item, request, size, error))
        return error_status(error);
    if (size != item->in.size)
        return failure(error, STATUS_BAD_SHAPE,
                       "the data is %zu bytes, but %s %" PRIu32 "x%" PRIu32 " is %" PRIu64, size,
                       format_infos[item->in.format].name, item->in.width, item->in.height,
                       item->in.size);
    if (item->out.size > INLINE_OUTPUT_BYTES_MAX)
        return failure(error, STATUS_LIMIT,
                       "the result would be %" PRIu64 " bytes, and an inline one may be %" PRIu64
                       ": use a region",
                       item->out.size, INLINE_OUTPUT_BYTES_MAX);
    return STATUS_OK;
}

enum status inline_run_start(struct caller *caller, const cJSON *request, struct error *error)
{
    const char *data = "";
    const char *second = NULL;
    struct item item;
    size_t size = 0;

    if (read_request(request, &item, &data, error) ||
        json_get_string(request, "second", false, &second, error) ||
        (second && base64_decode(second, NULL, &size, error)) ||
        (!caller->inline_run && create(caller, error)))
        return error_status(error);

    struct inline_run *run = caller->inline_run;
    assert(run);
    run->in = item.in;
    run->out = item.out;
    run->has_second = second != NULL;
    run->second_size = size;
    if (strcmp(run->text, item.pipeline) != 0) {
        /* It has been parsed, so it fits. */
        memcpy(run->text, item.pipeline, strlen(item.pipeline) + 1);
        run->new_text = true;
    }
    if (reserve_memory(run, error) || base64_decode(data, run->memory, &size, error) ||
        (second &&
         base64_decode(second, (uint8_t *)run->memory + second_offset(run), &size, error)) ||
        advance(run, error)) {
        forget_unshared_memory(run);
        return error_status(error);
    }
    return STATUS_OK;
}
