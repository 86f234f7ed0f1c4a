#include "daemon/supervisor/session/session.h"

#include "daemon/log.h"
#include "daemon/supervisor/session/resources.h"
#include "proto/ring.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <stdlib.h>

const struct resource_kind_info resource_kinds[RESOURCE_KINDS] = {
    [RESOURCE_REGION] = {"region", MESSAGE_MAP, MESSAGE_UNMAP},
    [RESOURCE_KERNEL] = {"kernel", MESSAGE_LOAD, MESSAGE_UNLOAD},
    [RESOURCE_PIPELINE] = {"pipeline", MESSAGE_OPEN, MESSAGE_CLOSE},
    [RESOURCE_BUFFER] = {"buffer", MESSAGE_ALLOCATE, MESSAGE_FREE},
};

void session_destroy(struct session *session)
{
    for (int kind = RESOURCE_KINDS; kind--;) {
        struct handle_table *resources = &session->resources[kind];

        for (uint32_t i = 0; i < resources->capacity; i++)
            resource_destroy(session, (enum resource_kind)kind, resources->entries[i].handle);
        handle_table_clear(resources);
    }
    handle_table_clear(&session->slabs);
    user_put(session->user);
    list_remove(&session->sending);
    handle_remove(&session->supervisor->sessions, session->id);
    fd_close(&session->doorbell);
    shm_unmap(session->journal, sizeof *session->journal);
    ring_unmap(&session->ring);
    fd_close(&session->journal_fd);
    fd_close(&session->ring_fd);
    free(session);
}

enum status session_create(struct supervisor *supervisor, struct session_owner *owner,
                           struct user *user, uint32_t slots, struct session **created,
                           int *doorbell, struct error *error)
{
    void *journal = NULL;
    int ends[2];

    if (supervisor->sessions.count == HANDLE_INDEXES)
        return failure(error, STATUS_LIMIT, "the daemon has %u rings already", HANDLE_INDEXES);
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return failure_memory(error);
    *session = (struct session){.supervisor = supervisor,
                                .owner = owner,
                                .user = user,
                                .slots = slots,
                                .ring_fd = -1,
                                .journal_fd = -1,
                                .doorbell = -1};
    user->holders++;
    list_init(&session->sending);

    enum status status = ring_create(slots, &session->ring_fd, error);
    if (!status)
        status = shm_create("cubatch-journal", sizeof(struct journal), &session->journal_fd, error);
    if (!status && (ring_map(&session->ring, session->ring_fd, slots, error) ||
                    shm_map(session->journal_fd, sizeof(struct journal), &journal, error)))
        status = error_status(error);
    session->journal = journal;
    if (!status)
        status =
            handle_add(&supervisor->sessions, &supervisor->serial, session, &session->id, error);
    if (!status && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        status = failure_errno(error, "cannot make a doorbell");
    if (status) {
        session_destroy(session);
        return status;
    }
    session->doorbell = ends[0];
    *doorbell = ends[1];
    *created = session;
    worker_link_send(&supervisor->link, session);
    return STATUS_OK;
}

static void begin_change(struct session *session, enum message_type type, uint64_t handle)
{
    assert(session->change.type == MESSAGE_NONE);
    session->change.type = type;
    session->change.handle = handle;
    session->change.sent = false;
    session->change.blame = 0;
    worker_link_send(&session->supervisor->link, session);
}

void session_close(struct session *session)
{
    session->owner = NULL;
    if (session->change.type == MESSAGE_NONE)
        begin_change(session, MESSAGE_DETACH, 0);
}

/* Passes on the failure to make an asset, or sends it to the worker. */
static enum status add(struct session *session, enum resource_kind kind, enum status made,
                       const uint64_t *handle)
{
    if (!made)
        begin_change(session, resource_kinds[kind].add, *handle);
    return made;
}

enum status session_add_region(struct session *session, int fd, struct error *error)
{
    uint64_t handle = 0;

    return add(session, RESOURCE_REGION, resource_create_region(session, fd, &handle, error),
               &handle);
}

enum status session_add_kernel(struct session *session, struct cached_kernel *kernel,
                               struct error *error)
{
    uint64_t handle = 0;

    return add(session, RESOURCE_KERNEL, resource_create_kernel(session, kernel, &handle, error),
               &handle);
}

enum status session_add_pipeline(struct session *session, const char *text, struct error *error)
{
    uint64_t handle = 0;

    return add(session, RESOURCE_PIPELINE, resource_create_pipeline(session, text, &handle, error),
               &handle);
}

enum status session_add_buffer(struct session *session, uint64_t size, struct error *error)
{
    uint64_t handle = 0;

    return add(session, RESOURCE_BUFFER, resource_create_buffer(session, size, &handle, error),
               &handle);
}

void session_ask(struct session *session, uint64_t pipeline, const struct shape *shape)
{
    session->asked = *shape;
    begin_change(session, MESSAGE_MEASURE, pipeline);
}

enum status session_remove(struct session *session, enum resource_kind kind, uint64_t handle,
                           struct error *error)
{
    if (!handle_find(&session->resources[kind], handle))
        return failure(error, STATUS_BAD_HANDLE, "%s %" PRIu64 " is freed or not this connection's",
                       resource_kinds[kind].name, handle);
    if (kind == RESOURCE_KERNEL && resource_check_unused(session, handle, error))
        return error_status(error);
    begin_change(session, resource_kinds[kind].remove, handle);
    return STATUS_OK;
}

/* Moves sync_index to the next asset that the worker lacks, and describes it. */
static bool next_resource(struct session *session, struct message *message, struct wire_fds *fds)
{
    for (; session->sync_index < RESOURCE_KINDS * HANDLES_MAX; session->sync_index++) {
        const uint32_t kind = session->sync_index / HANDLES_MAX;
        const uint32_t index = session->sync_index % HANDLES_MAX;
        const struct handle_table *resources = &session->resources[kind];

        if (index >= resources->capacity) {
            session->sync_index += HANDLES_MAX - index - 1;
            continue;
        }
        /* What is being added comes last, as the change. What is being removed is sent, since
         * jobs submitted before may name it. */
        const struct handle_entry *entry = &resources->entries[index];
        if (entry->object && (session->change.type != resource_kinds[kind].add ||
                              entry->handle != session->change.handle)) {
            message->type = resource_kinds[kind].add;
            message->handle = entry->handle;
            resource_describe(entry->object, message, fds);
            return true;
        }
    }
    return false;
}

bool session_next_message(struct session *session, struct message *message, struct wire_fds *fds)
{
    *message = (struct message){.session = session->id};
    *fds = (struct wire_fds){0};
    if (session->sync == SYNC_ATTACH) {
        message->type = MESSAGE_ATTACH;
        message->attach.slots = session->slots;
        message->attach.uid = session->user->uid;
        *fds =
            (struct wire_fds){{session->ring_fd, session->journal_fd, session->doorbell}, 3, false};
        return true;
    }
    if (session->sync == SYNC_RESOURCES && next_resource(session, message, fds))
        return true;
    if (session->sync != SYNC_DONE) {
        session->sync = SYNC_RESUME;
        message->type = MESSAGE_RESUME;
        return true;
    }
    if (session->change.type == MESSAGE_NONE || session->change.sent)
        return false;
    message->type = session->change.type;
    message->handle = session->change.handle;
    message->wants_reply = true;
    if (message->type == MESSAGE_MEASURE)
        message->item = session->asked;
    for (int kind = 0; kind < RESOURCE_KINDS; kind++)
        if (message->type == resource_kinds[kind].add)
            resource_describe(handle_find(&session->resources[kind], message->handle), message,
                              fds);
    return true;
}

void session_message_sent(struct session *session)
{
    if (session->sync == SYNC_RESOURCES)
        session->sync_index++;
    else if (session->sync == SYNC_DONE)
        session->change.sent = true;
    else
        session->sync = session->sync == SYNC_ATTACH ? SYNC_RESOURCES : SYNC_DONE;
}

void session_on_reply(struct session *session, const struct capacity *capacity,
                      const struct error *error)
{
    const enum message_type type = session->change.type;
    const uint64_t handle = session->change.handle;

    if (type == MESSAGE_DETACH) {
        session_destroy(session);
        return;
    }
    for (int kind = 0; kind < RESOURCE_KINDS; kind++)
        if (type == resource_kinds[kind].remove || (type == resource_kinds[kind].add && error))
            resource_destroy(session, (enum resource_kind)kind, handle);
    session->change.type = MESSAGE_NONE;
    session->capacity = *capacity;
    if (session->owner)
        session->owner->changed(session->owner, handle, error);
    else
        begin_change(session, MESSAGE_DETACH, 0);
}

void session_on_broken(struct session *session, const struct error *error)
{
    if (session->owner) {
        log_line("closing a connection: %s", error->message);
        session->owner->broken(session->owner);
    }
}

bool session_start_over(struct session *session, unsigned blame)
{
    /* Pinning can take the last of the memory, and the driver trusts a cubin. */
    const enum message_type type = session->change.type;
    const bool risky = session->change.sent && (type == MESSAGE_MAP || type == MESSAGE_LOAD);
    struct error error;

    if (!session->owner) {
        session_destroy(session);
        return risky;
    }
    resources_drop_uncommitted_states(session);
    session->sync = SYNC_ATTACH;
    session->sync_index = 0;
    session->change.blame += risky ? blame : 0;
    session->change.sent = false;
    worker_link_send(&session->supervisor->link, session);
    if (risky && session->change.blame >= CHANGE_BLAME_MAX) {
        (void)failure(&error, STATUS_FAULT, "the worker died again and again while %s",
                      type == MESSAGE_MAP ? "pinning the region" : "loading the kernel");
        session_on_reply(session, &session->capacity, &error);
    }
    return risky;
}

void session_refuse_change(struct session *session, const struct error *error)
{
    bool gives_back = false;

    for (int kind = 0; kind < RESOURCE_KINDS; kind++)
        gives_back |= session->change.type == resource_kinds[kind].remove;
    if (session->change.type != MESSAGE_NONE)
        session_on_reply(session, &session->capacity, gives_back ? NULL : error);
}
