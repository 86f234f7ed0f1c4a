#include "daemon/supervisor/server/supervisor.h"

#include "daemon/log.h"
#include "daemon/supervisor/server/connection.h"
#include "daemon/supervisor/session/uv_status.h"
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

static void on_stop(struct lifecycle *lifecycle, const char *cause)
{
    struct supervisor *supervisor = container_of(lifecycle, struct supervisor, lifecycle);

    service_stop(&supervisor->service, cause);
    listener_close(&supervisor->listener);
    model_cache_stop(&supervisor->model_cache);
    list_for_each (node, &supervisor->context.callers)
        connection_close(connection_at(node));
    worker_manager_stop(&supervisor->manager);
}

static void on_first_worker_ready(struct worker_manager *manager)
{
    struct supervisor *supervisor = container_of(manager, struct supervisor, manager);
    const char *path = supervisor->listener.address.sun_path;
    struct error error;

    if (listener_open(&supervisor->listener, &error) || service_begin(&supervisor->service, &error))
        lifecycle_stop(&supervisor->lifecycle, error.message);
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
    model_cache_trim(&supervisor->model_cache);
    log_info("the settings are reloaded");
}

static void begin_drain(struct supervisor *supervisor)
{
    if (supervisor->lifecycle.draining || supervisor->lifecycle.stopping)
        return;
    listener_close(&supervisor->listener);
    service_stop(&supervisor->service, "Finishing the jobs that are in");
    drain_begin(&supervisor->drain, &supervisor->context, &supervisor->lifecycle);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct supervisor *supervisor = handle->data;

    if (number == SIGHUP)
        reload(supervisor);
    else if (number == SIGTERM)
        begin_drain(supervisor);
    else
        lifecycle_stop(&supervisor->lifecycle, NULL);
}

static void check_parent(uv_timer_t *timer)
{
    struct supervisor *supervisor = container_of(timer, struct supervisor, parent_timer);

    if (getppid() != supervisor->parent)
        lifecycle_stop(&supervisor->lifecycle, NULL);
}

/* A timer watches the parent. PR_SET_PDEATHSIG would not do, because it fires when the thread that
 * started the daemon ends, even if the rest of the parent lives on. */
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

    /* If a standard stream were closed, the next socket would get its number and receive the log.
     */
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
    uint64_t *serial = &supervisor->sessions.totals.handle_serial;

    /* Handles start from a random number, so that one from an earlier daemon means nothing here. */
    if (getrandom(serial, sizeof *serial, 0) < 0)
        return failure_errno(error, "cannot get random bytes");
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        uv_signal_t *handle = &supervisor->signals[i];

        handle->data = supervisor;
        if (status_from_uv(uv_signal_init(&supervisor->loop, handle), "handle signals", error) ||
            status_from_uv(uv_signal_start(handle, on_signal, numbers[i]), "handle signals", error))
            return error_status(error);
        /* The handlers stay until the end, so that a second signal does not cut the shutdown short.
         * They must therefore not keep the loop running. */
        uv_unref((uv_handle_t *)handle);
    }
    if ((supervisor->options->stops_with_parent && watch_parent(supervisor, error)) ||
        listener_prepare(&supervisor->listener, error) ||
        worker_manager_start(&supervisor->manager, on_first_worker_ready, error))
        return error_status(error);
    return sampler_start(&supervisor->sampler, &supervisor->context, error);
}

static void on_sender(void *link)
{
    worker_link_flush(link);
}

enum status supervisor_init(struct supervisor *supervisor, const struct options *options,
                            const struct settings *settings, struct error *error)
{
    struct command_context *context = &supervisor->context;
    struct lifecycle *lifecycle = &supervisor->lifecycle;

    *supervisor = (struct supervisor){
        .options = options, .settings = *settings, .lifecycle.on_stop = on_stop};
    if (status_from_uv(uv_loop_init(&supervisor->loop), "make the event loop", error) ||
        users_init(&supervisor->users, &supervisor->loop, &supervisor->settings, error))
        return error_status(error);
    sessions_init(&supervisor->sessions, on_sender, &supervisor->manager.link);
    kernel_cache_init(&supervisor->kernel_cache, &supervisor->loop, &supervisor->settings,
                      supervisor->users.budget.for_idle_kernels);
    if (model_cache_init(&supervisor->model_cache, &supervisor->loop, &supervisor->settings,
                         &supervisor->sessions.totals,
                         supervisor->users.budget.for_idle_models / MODEL_DESCRIPTORS, error))
        return error_status(error);
    supervisor->model_cache.on_sender = on_sender;
    supervisor->model_cache.context = &supervisor->manager.link;
    model_folder_init(&supervisor->model_folder, &supervisor->model_cache);
    worker_manager_init(&supervisor->manager, &supervisor->loop, &supervisor->settings, lifecycle,
                        &supervisor->sessions, &supervisor->kernel_cache, &supervisor->model_cache);
    *context = (struct command_context){.loop = &supervisor->loop,
                                        .settings = &supervisor->settings,
                                        .lifecycle = lifecycle,
                                        .manager = &supervisor->manager,
                                        .users = &supervisor->users,
                                        .sessions = &supervisor->sessions,
                                        .kernel_cache = &supervisor->kernel_cache,
                                        .model_cache = &supervisor->model_cache,
                                        .model_folder = &supervisor->model_folder,
                                        .socket_path = supervisor->listener.address.sun_path,
                                        .started_ns = clock_now_ns()};
    list_init(&context->callers);
    listener_init(&supervisor->listener, context, lifecycle);
    service_init(&supervisor->service, context, lifecycle);
    return STATUS_OK;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void destroy(struct supervisor *supervisor)
{
    uv_walk(&supervisor->loop, close_handle, NULL);
    uv_run(&supervisor->loop, UV_RUN_DEFAULT);
    if (uv_loop_close(&supervisor->loop) < 0)
        assert(0 && "every handle was closed");
    sessions_destroy(&supervisor->sessions);
    kernel_cache_destroy(&supervisor->kernel_cache);
    model_folder_destroy(&supervisor->model_folder);
    model_cache_destroy(&supervisor->model_cache);
    worker_manager_destroy(&supervisor->manager);
    users_destroy(&supervisor->users);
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
        lifecycle_stop(&supervisor.lifecycle, error.message);
    uv_run(&supervisor.loop, UV_RUN_DEFAULT);
    destroy(&supervisor);
    return supervisor.lifecycle.exit_code;
}
