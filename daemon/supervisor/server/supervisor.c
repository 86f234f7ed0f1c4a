#include "daemon/supervisor/server/supervisor.h"

#include "daemon/log.h"
#include "daemon/supervisor/server/connection.h"
#include "proto/util/clock.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#define PARENT_CHECK_MS 250U

enum status status_from_uv(int result, const char *what, struct error *error)
{
    if (result >= 0)
        return STATUS_OK;
    errno = -result;
    return failure_errno(error, "cannot %s", what);
}

void supervisor_stop(struct supervisor *supervisor, const char *cause)
{
    if (supervisor->stopping)
        return;
    supervisor->stopping = true;
    if (cause) {
        log_error("%s", cause);
        supervisor->exit_code = EXIT_FAILURE;
    }
    service_stop(&supervisor->service, cause);
    listener_close(&supervisor->listener);
    list_for_each (node, &supervisor->connections)
        connection_close(container_of(node, struct connection, link));
    worker_manager_stop(&supervisor->manager);
}

void supervisor_begin_serving(struct supervisor *supervisor)
{
    const struct worker_manager *manager = &supervisor->manager;
    const char *path = supervisor->listener.address.sun_path;
    struct error error;

    if (listener_open(&supervisor->listener, &error) || service_begin(supervisor, &error))
        supervisor_stop(supervisor, error.message);
    else if (manager->device.backend == BACKEND_CUDA)
        log_info("running on GPU %" PRIu64 ", %s, with %" PRIu64 " MiB for jobs; listening on %s",
                 supervisor->settings.device, manager->device.name,
                 counter_get(&manager->counters->memory_budget) / MIB, path);
    else
        log_info("%srunning on the CPU; listening on %s",
                 supervisor->settings.backend == BACKEND_AUTO ? "no GPU found, so " : "", path);
}

static void reload(struct supervisor *supervisor)
{
    struct settings next;
    struct error error;

    if (options_read_settings(supervisor->options, &next, &error)) {
        log_error("the settings stay as they were: %s", error.message);
        return;
    }
    settings_reload(&supervisor->settings, &next);
    log_info("the settings are reloaded");
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct supervisor *supervisor = handle->loop->data;

    if (number == SIGHUP)
        reload(supervisor);
    else if (number == SIGTERM)
        drain_begin(supervisor);
    else
        supervisor_stop(supervisor, NULL);
}

static void check_parent(uv_timer_t *timer)
{
    struct supervisor *supervisor = timer->loop->data;

    if (getppid() != supervisor->parent)
        supervisor_stop(supervisor, NULL);
}

/* PR_SET_PDEATHSIG would fire when the parent's one thread ended, while the process lived on. */
static enum status watch_parent(struct supervisor *supervisor, struct error *error)
{
    uv_timer_t *timer = &supervisor->parent_timer;

    supervisor->parent = getppid();
    if (status_from_uv(uv_timer_init(&supervisor->loop, timer), "make a timer", error))
        return error_status(error);
    uv_unref((uv_handle_t *)timer);
    return status_from_uv(uv_timer_start(timer, check_parent, PARENT_CHECK_MS, PARENT_CHECK_MS),
                          "start a timer", error);
}

static enum status prepare_process(struct error *error)
{
    struct rlimit files;

    /* A closed standard stream would be taken by the next socket, and logged to. */
    for (int fd = 0; fd <= 2; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return failure_errno(error, "cannot open /dev/null");
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return failure_errno(error, "cannot set up the process");
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0)
        log_line("cannot raise the limit on descriptors: %s", strerror(errno));
    return STATUS_OK;
}

static enum status start(struct supervisor *supervisor, struct error *error)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};

    /* So that a handle from an earlier daemon means nothing to this one. */
    if (getrandom(&supervisor->serial, sizeof supervisor->serial, 0) < 0)
        return failure_errno(error, "cannot get random bytes");
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        uv_signal_t *handle = &supervisor->signals[i];

        if (status_from_uv(uv_signal_init(&supervisor->loop, handle), "handle signals", error) ||
            status_from_uv(uv_signal_start(handle, on_signal, numbers[i]), "handle signals", error))
            return error_status(error);
        /* They stay until the end, so that a second signal does not cut the shutdown short. */
        uv_unref((uv_handle_t *)handle);
    }
    if ((supervisor->options->stops_with_parent && watch_parent(supervisor, error)) ||
        listener_prepare(&supervisor->listener, supervisor, error))
        return error_status(error);
    return worker_manager_start(&supervisor->manager, supervisor, error);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

enum status supervisor_init(struct supervisor *supervisor, const struct options *options,
                            const struct settings *settings, struct error *error)
{
    *supervisor = (struct supervisor){.options = options,
                                      .settings = *settings,
                                      .service.trial_fd = -1,
                                      .listener.fd = -1,
                                      .link.channel = -1,
                                      .kernel_cache.supervisor = supervisor,
                                      .started_ns = clock_now_ns()};
    list_init(&supervisor->connections);
    list_init(&supervisor->users);
    list_init(&supervisor->link.senders);
    list_init(&supervisor->kernel_cache.entries);
    if (status_from_uv(uv_loop_init(&supervisor->loop), "make the event loop", error))
        return error_status(error);
    supervisor->loop.data = supervisor;
    return STATUS_OK;
}

void supervisor_destroy(struct supervisor *supervisor)
{
    struct handle_table *sessions = &supervisor->sessions;

    uv_walk(&supervisor->loop, close_handle, NULL);
    uv_run(&supervisor->loop, UV_RUN_DEFAULT);
    if (uv_loop_close(&supervisor->loop) < 0)
        assert(0 && "every handle was closed");
    for (uint32_t i = 0; i < sessions->capacity; i++)
        if (sessions->entries[i].object)
            session_destroy(sessions->entries[i].object);
    handle_table_clear(sessions);
    kernel_cache_destroy(&supervisor->kernel_cache);
    worker_manager_destroy(&supervisor->manager);
    assert(list_is_empty(&supervisor->users));
}

int supervisor_main(const struct options *options, const struct settings *settings)
{
    struct supervisor supervisor;
    struct error error;

    if (prepare_process(&error) || supervisor_init(&supervisor, options, settings, &error)) {
        log_error("%s", error.message);
        return EXIT_FAILURE;
    }
    if (start(&supervisor, &error))
        supervisor_stop(&supervisor, error.message);
    uv_run(&supervisor.loop, UV_RUN_DEFAULT);
    supervisor_destroy(&supervisor);
    return supervisor.exit_code;
}
