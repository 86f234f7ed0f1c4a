/* Connecting, closing, and surviving fork. */
#include "client/lib/connection.h"

#include "proto/endpoint.h"
#include "proto/util/shm.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/time.h>

/* Long enough for a daemon that is started by the first connection. */
#define CONNECT_TIMEOUT_S 30

#define X(symbol, number, name) static_assert(CUBATCH_##symbol == (number), name);
STATUS_TABLE(X)
#undef X

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static int fork_handlers_error;
static pthread_mutex_t connections_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list connections = {&connections, &connections};

struct error *last_error(void)
{
    static _Thread_local struct error error;

    return &error;
}

const char *cubatch_last_error(void)
{
    return last_error()->message;
}

const char *cubatch_status_name(int status)
{
    return status_name(status);
}

enum status connection_lost(struct error *error)
{
    return failure(error, STATUS_DISCONNECTED,
                   "the daemon has stopped or closed the connection: connect again");
}

static void close_descriptors(cubatch *gpu)
{
    fd_close(&gpu->socket);
    fd_close(&gpu->doorbell);
    fd_close(&gpu->nudge_fd);
    fd_close(&gpu->poll_fd);
    fd_close(&gpu->ready_fd);
}

/* With every lock held, the child gets whole structures, which cubatch_close can free. */
static void before_fork(void)
{
    pthread_mutex_lock(&connections_lock);
    list_for_each (node, &connections)
        pthread_mutex_lock(&container_of(node, cubatch, link)->lock);
    json_lock();
}

static void after_fork_in_parent(void)
{
    json_unlock();
    list_for_each (node, &connections)
        pthread_mutex_unlock(&container_of(node, cubatch, link)->lock);
    pthread_mutex_unlock(&connections_lock);
}

/* A child that kept the socket would keep a dead parent's memory pinned. */
static void after_fork_in_child(void)
{
    list_for_each (node, &connections) {
        cubatch *gpu = container_of(node, cubatch, link);

        gpu->forked = true;
        close_descriptors(gpu);
    }
    after_fork_in_parent();
}

static void install_fork_handlers(void)
{
    fork_handlers_error = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static bool nobody_listens(int system_error)
{
    return system_error == ENOENT || system_error == ECONNREFUSED || system_error == ENOTDIR;
}

static enum status dial(cubatch *gpu, const char *socket_path, struct error *error)
{
    const char *path = endpoint_chosen_path(socket_path);
    struct sockaddr_un user = {0};
    struct sockaddr_un address;
    struct error unused;

    if (!path && endpoint_of_user(&user, false, &unused) == STATUS_OK) {
        gpu->socket = endpoint_connect(&user, CONNECT_TIMEOUT_S);
        if (gpu->socket >= 0)
            return STATUS_OK;
    }
    if (endpoint_from_path(&address, path ? path : ENDPOINT_SYSTEM_PATH, error))
        return error_status(error);
    gpu->socket = endpoint_connect(&address, CONNECT_TIMEOUT_S);
    if (gpu->socket >= 0)
        return STATUS_OK;
    if (!nobody_listens(errno))
        return failure_errno(error, "cannot connect to %s", address.sun_path);
    return failure(error, STATUS_NO_DAEMON, "no daemon is listening on %s%s%s: start cubatchd",
                   user.sun_path, user.sun_path[0] ? " or " : "", address.sun_path);
}

static enum status set_receive_timeout(cubatch *gpu, time_t seconds, struct error *error)
{
    const struct timeval timeout = {.tv_sec = seconds};

    if (setsockopt(gpu->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0)
        return failure_errno(error, "cannot set the socket's time-out");
    return STATUS_OK;
}

static enum status adopt_ring(cubatch *gpu, const cJSON *result, struct wire_fds *fds,
                              struct error *error)
{
    uint64_t slots = 0;
    uint64_t size = 0;
    uint64_t inode = 0;

    if (fds->truncated)
        return failure(error, STATUS_LIMIT, "this process has run out of descriptors");
    if (fds->count < 2 || json_get_u64(result, "slots", true, &slots, error) ||
        slots != RING_SLOTS || shm_inspect(fds->fds[0], &size, &inode, error) ||
        size < ring_bytes(RING_SLOTS))
        return failure(error, STATUS_PROTOCOL, "the daemon sent no ring of version %u",
                       RING_VERSION);
    gpu->doorbell = fds->fds[1];
    fds->fds[1] = -1;
    return ring_map(&gpu->ring, fds->fds[0], RING_SLOTS, error);
}

static enum status attach(cubatch *gpu, struct error *error)
{
    struct wire_fds fds = {0};
    cJSON *result = NULL;

    gpu->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (gpu->nudge_fd < 0)
        return failure_errno(error, "cannot make an eventfd");
    if (set_receive_timeout(gpu, CONNECT_TIMEOUT_S, error))
        return error_status(error);

    enum status status =
        control_call(gpu, control_request_about("attach", "version", PROTOCOL_VERSION), NULL,
                     &result, &fds, error);
    if (!status)
        status = adopt_ring(gpu, result, &fds, error);
    wire_fds_close(&fds);
    cJSON_Delete(result);
    return status ? status : set_receive_timeout(gpu, 0, error);
}

static cubatch *create(void)
{
    cubatch *gpu = calloc(1, sizeof *gpu);

    if (!gpu)
        return NULL;
    gpu->control_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gpu->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gpu->socket = gpu->doorbell = gpu->nudge_fd = gpu->poll_fd = gpu->ready_fd = -1;
    for (uint32_t slot = RING_SLOTS; slot > 0; slot--)
        gpu->free_slots[gpu->free_count++] = slot - 1;
    list_init(&gpu->link);
    list_init(&gpu->waiters);
    list_init(&gpu->opened_pipelines);
    list_init(&gpu->cached_pipelines);
    list_init(&gpu->idle_staging);
    return gpu;
}

int cubatch_connect(const char *socket_path, cubatch **gpu)
{
    struct error *error = last_error();

    if (!gpu)
        return failure(error, STATUS_BAD_REQUEST, "an argument is NULL");
    *gpu = NULL;
    if (pthread_once(&fork_handlers_once, install_fork_handlers) || fork_handlers_error)
        return failure_memory(error);

    cubatch *created = create();
    if (!created)
        return failure_memory(error);
    if (dial(created, socket_path, error) || attach(created, error)) {
        cubatch_close(created);
        return error_status(error);
    }
    pthread_mutex_lock(&connections_lock);
    list_append(&connections, &created->link);
    pthread_mutex_unlock(&connections_lock);
    *gpu = created;
    return STATUS_OK;
}

void cubatch_disconnect(cubatch *gpu)
{
    if (!gpu || gpu->forked)
        return;
    pthread_mutex_lock(&gpu->lock);
    queue_mark_dead(gpu);
    pthread_mutex_unlock(&gpu->lock);
}

void cubatch_close(cubatch *gpu)
{
    if (!gpu)
        return;
    pthread_mutex_lock(&connections_lock);
    list_remove(&gpu->link);
    pthread_mutex_unlock(&connections_lock);
    /* For the sake of a child that was forked just now. It fails only if the daemon has gone. */
    if (gpu->socket >= 0)
        (void)shutdown(gpu->socket, SHUT_RDWR);
    close_descriptors(gpu);
    staging_clear(gpu);
    pipelines_clear(gpu);
    regions_clear(gpu);
    ring_unmap(&gpu->ring);
    free(gpu);
}
