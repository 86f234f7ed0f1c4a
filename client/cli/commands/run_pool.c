#include "client/cli/commands/run_pool.h"

#include "client/cli/stop.h"
#include "proto/util/clock.h"
#include "proto/util/list.h"

#include <stdlib.h>

#define RETRY_MS 20U

struct member {
    struct connection connection;
    struct list link; /* A lost connection leaves the list, and closes with its last lease. */
    size_t leases;
    struct input_names names;
};

/* The lock is held while connecting, so only one thread waits for a daemon that has stopped. */
static struct {
    pthread_mutex_t lock;
    struct list members;
    size_t count;
    bool is_full; /* The last try to add a connection failed, and none has gone since. */
    bool has_connected;
    bool has_compiled; /* The compiler's messages have been printed. */
    bool lacks_model;
    struct problem model_problem;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .members = {&pool.members, &pool.members}};

static void remove_member(struct member *member)
{
    if (!list_is_empty(&member->link)) {
        list_remove(&member->link);
        pool.count--;
        pool.is_full = false;
    }
    if (member->leases == 0) {
        names_destroy(&member->names);
        connection_close(&member->connection);
        free(member);
    }
}

static int load_models(const struct stream_settings *settings, cubatch *gpu)
{
    const int status = models_load(&settings->models, gpu, &pool.model_problem);

    pool.lacks_model = status && status != CUBATCH_DISCONNECTED;
    return pool.lacks_model ? POOL_NO_MODEL : status;
}

static int add_member(const struct stream_settings *settings, struct member **added)
{
    cubatch *gpu = NULL;

    if (pool.lacks_model)
        return POOL_NO_MODEL;
    if (cubatch_connect(settings->socket, &gpu))
        return CUBATCH_NO_DAEMON;
    pool.has_connected = true;

    int status = cubatch_set_priority(gpu, settings->priority);
    if (!status && settings->code.path)
        status =
            kernel_file_load_steps(&settings->code, gpu, settings->pipeline, pool.has_compiled);
    pool.has_compiled |= !status;
    if (!status)
        status = load_models(settings, gpu);

    struct member *member = status ? NULL : calloc(1, sizeof *member);
    if (!member) {
        cubatch_close(gpu);
        return status ? status : POOL_NO_MEMORY;
    }
    connection_init(&member->connection, gpu);
    names_init(&member->names, gpu);
    list_init(&member->link);
    list_append(&pool.members, &member->link);
    pool.count++;
    *added = member;
    return CUBATCH_OK;
}

static struct member *find_least_used(void)
{
    struct member *best = NULL;

    list_for_each (node, &pool.members) {
        struct member *member = container_of(node, struct member, link);

        if (!best || member->leases < best->leases)
            best = member;
    }
    return best;
}

static int try_to_lease(const struct stream_settings *settings, bool is_camera, struct lease *lease)
{
    struct member *member = find_least_used();
    int status = CUBATCH_OK;

    if (!member)
        status = add_member(settings, &member);
    else if (member->leases && !pool.is_full && (is_camera || settings->models.count == 0) &&
             pool.count < settings->limits.connections)
        pool.is_full = add_member(settings, &member) != CUBATCH_OK;
    if (status)
        return status;
    status = cubatch_pipeline_open(member->connection.gpu, settings->pipeline, &lease->pipeline);
    if (status == CUBATCH_DISCONNECTED)
        remove_member(member);
    if (status)
        return status;
    member->leases++;
    lease->connection = &member->connection;
    return CUBATCH_OK;
}

int pool_acquire(const struct stream_settings *settings, bool is_camera, struct lease *lease)
{
    int status = CUBATCH_NO_DAEMON;

    pthread_mutex_lock(&pool.lock);
    for (const uint64_t due_ns = clock_now_ns() + settings->wait_ms * NS_PER_MS;
         !stop_is_requested();) {
        const bool had_members = pool.count > 0;

        status = try_to_lease(settings, is_camera, lease);
        if (status != CUBATCH_NO_DAEMON && status != CUBATCH_DISCONNECTED)
            break;
        status = CUBATCH_NO_DAEMON;
        if (had_members)
            continue;
        if (!pool.has_connected || clock_now_ns() >= due_ns)
            break;
        clock_sleep(RETRY_MS * NS_PER_MS);
    }
    pthread_mutex_unlock(&pool.lock);
    return status;
}

void pool_name(struct lease *lease, const char *text, bool is_brief)
{
    struct member *member = container_of(lease->connection, struct member, connection);

    names_set(&member->names, &lease->name, text, is_brief);
}

const char *pool_explain(int status)
{
    if (status == POOL_NO_MODEL)
        return pool.model_problem.text;
    return status == POOL_NO_MEMORY ? "out of memory" : cubatch_last_error();
}

void pool_release(struct lease *lease)
{
    if (!lease->connection)
        return;

    struct member *member = container_of(lease->connection, struct member, connection);
    cubatch_pipeline_close(lease->photo_pipelines[0]);
    cubatch_pipeline_close(lease->photo_pipelines[1]);
    cubatch_pipeline_close(lease->pipeline);
    names_remove(&member->names, lease->name);
    *lease = (struct lease){0};
    pthread_mutex_lock(&pool.lock);
    /* The last connection is kept, so that no other program takes its place in the quota. */
    if (--member->leases == 0 && (list_is_empty(&member->link) || pool.count > 1))
        remove_member(member);
    pthread_mutex_unlock(&pool.lock);
}

void pool_close(void)
{
    list_for_each (node, &pool.members)
        remove_member(container_of(node, struct member, link));
}
