#include "client/cli/commands/run_threads.h"

#include "client/cli/commands/run_follow.h"
#include "client/cli/commands/run_pipes.h"
#include "client/cli/commands/run_progress.h"
#include "client/cli/commands/run_refusals.h"
#include "client/cli/io.h"
#include "client/cli/stop.h"

#include <stdatomic.h>
#include <stdlib.h>

/* RTSP has a connection, and perhaps two UDP sockets. A video's region takes another. */
#define DEMUXER_DESCRIPTORS 3U

/* Threads that are started one by one, each by an earlier one, for as long as there is work. */
struct thread_group {
    pthread_mutex_t lock;
    pthread_t *threads;
    size_t started;
    size_t most;
};

struct dispatcher {
    const struct stream_settings *settings;
    atomic_bool failed;
    struct refusals refusals;

    struct thread_group file_threads;
    struct task *files;
    size_t file_count;
    atomic_size_t next_file;
    struct line_order order;

    struct thread_group pipe_threads;
    pthread_mutex_t pipes_lock; /* One thread at a time watches the pipes, and it holds this. */
    struct pipe_set pipes;
    atomic_size_t idle_pipe_threads;
};

/* If no thread can be started, the work waits for one that is running. */
static bool group_grow(struct thread_group *group, void *(*work)(void *), void *context)
{
    pthread_mutex_lock(&group->lock);
    const bool grew = group->started < group->most &&
                      pthread_create(&group->threads[group->started], NULL, work, context) == 0;
    group->started += grew;
    pthread_mutex_unlock(&group->lock);
    return grew;
}

static void group_join(struct thread_group *group)
{
    pthread_mutex_lock(&group->lock);
    for (size_t i = 0; i < group->started; i++) {
        pthread_mutex_unlock(&group->lock);
        pthread_join(group->threads[i], NULL);
        pthread_mutex_lock(&group->lock);
    }
    pthread_mutex_unlock(&group->lock);
}

static void run_task(struct dispatcher *dispatcher, struct client *client, const struct task *task)
{
    struct problem problem;
    const enum stream_outcome outcome = stream_run(client, dispatcher->settings, task, &problem);

    /* The flush keeps this input's lines from being delayed if another input stalls. A failure is
     * reported once, by finish_output. */
    if (!flush_output())
        (void)stop_request();
    if (outcome == STREAM_FAILED && (!stop_is_requested() || stop_is_signalled()))
        print_error("%s", problem.text);
    if (outcome == STREAM_REFUSED && !stop_is_requested())
        refusals_add(&dispatcher->refusals, &problem);
    if (outcome == STREAM_DONE)
        refusals_note_success(&dispatcher->refusals);
    else
        atomic_store(&dispatcher->failed, true);
    progress_count_input();
}

static void *run_files(void *context)
{
    struct dispatcher *dispatcher = context;
    struct client client = {.reads_files = true};

    /* Connections are made one at a time, so an earlier start would only keep a file waiting. If
     * this fails, the first file tries again and reports the error. */
    (void)client_connect(&client, dispatcher->settings);
    if (atomic_load(&dispatcher->next_file) + 1 < dispatcher->file_count)
        (void)group_grow(&dispatcher->file_threads, run_files, dispatcher);
    for (size_t i = 0; !stop_is_requested() &&
                       (i = atomic_fetch_add(&dispatcher->next_file, 1)) < dispatcher->file_count;)
        run_task(dispatcher, &client, &dispatcher->files[i]);
    client_close(&client);
    return NULL;
}

static void *run_pipes(void *context);

/* Waits for a pipe that has data, and sees to it that another thread watches the rest. */
static bool take_pipe(struct dispatcher *dispatcher, struct task *task)
{
    atomic_fetch_add(&dispatcher->idle_pipe_threads, 1);
    pthread_mutex_lock(&dispatcher->pipes_lock);

    const bool got = pipes_take(&dispatcher->pipes, task);
    if (atomic_fetch_sub(&dispatcher->idle_pipe_threads, 1) == 1 && got &&
        dispatcher->pipes.taken < dispatcher->pipes.count)
        (void)group_grow(&dispatcher->pipe_threads, run_pipes, dispatcher);
    pthread_mutex_unlock(&dispatcher->pipes_lock);
    return got;
}

static void *run_pipes(void *context)
{
    struct dispatcher *dispatcher = context;

    for (struct task task; take_pipe(dispatcher, &task);) {
        struct client client = {0};

        run_task(dispatcher, &client, &task);
        client_close(&client);
    }
    return NULL;
}

/* The calling thread is the first of those that read files. */
static void run_all(struct dispatcher *dispatcher)
{
    const struct run_limits *limits = &dispatcher->settings->limits;

    dispatcher->pipes.watched_max = limits->watched_pipes;
    dispatcher->pipe_threads.most = limits->pipe_threads;

    const bool has_pipe_thread = group_grow(&dispatcher->pipe_threads, run_pipes, dispatcher);
    if (dispatcher->file_count) {
        dispatcher->file_threads.most = limits->file_threads - 1;
        run_files(dispatcher);
        group_join(&dispatcher->file_threads);
    }
    if (!has_pipe_thread)
        run_pipes(dispatcher);
    group_join(&dispatcher->pipe_threads);
}

static void sort_inputs(struct dispatcher *dispatcher, const struct input_list *inputs,
                        char *const *outputs, size_t count)
{
    const struct pipeline_outline *pipeline = &dispatcher->settings->outline;

    for (size_t i = 0; i < count; i++) {
        struct task task = {.inputs = &inputs->paths[i * pipeline->inputs],
                            .url = inputs->urls[i * pipeline->inputs],
                            .outputs = outputs ? &outputs[i * pipeline->array_count] : NULL,
                            .number = i,
                            .fd = -1};

        task.is_followed = dispatcher->settings->follows && pipeline->inputs == 1 &&
                           (task.url || follow_is_named_pipe(task.inputs[0]));
        if (task.url || source_may_stall(task.inputs[0]) ||
            (pipeline->inputs == 2 && source_may_stall(task.inputs[1]))) {
            pipes_add(&dispatcher->pipes, &task);
            continue;
        }
        task.turn = &dispatcher->order.turns[dispatcher->file_count];
        dispatcher->files[dispatcher->file_count++] = task;
    }
}

/* Returns how many descriptors one input may need. That includes one for making a region. */
static size_t count_stream_descriptors(const struct stream_settings *settings)
{
    const bool may_decode = settings->input.kind == INPUT_CODED || !settings->input.takes_bytes;

    return settings->outline.inputs * (1 + (may_decode ? DEMUXER_DESCRIPTORS : 0)) +
           settings->outline.array_count + 1;
}

bool threads_run_inputs(struct stream_settings *settings, const struct input_list *inputs,
                        char *const *outputs, size_t count)
{
    const struct pipeline_outline *pipeline = &settings->outline;
    struct dispatcher dispatcher = {.settings = settings,
                                    .refusals = {.lock = PTHREAD_MUTEX_INITIALIZER},
                                    .files = calloc(count, sizeof *dispatcher.files),
                                    .file_threads = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                                     .threads = calloc(count, sizeof(pthread_t))},
                                    .pipes_lock = PTHREAD_MUTEX_INITIALIZER,
                                    .pipe_threads = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                                     .threads = calloc(count, sizeof(pthread_t))}};
    struct problem problem = {"out of memory"};
    const bool has_order = order_init(&dispatcher.order, count);
    bool ready = pipes_init(&dispatcher.pipes, count) && has_order && dispatcher.files &&
                 dispatcher.file_threads.threads && dispatcher.pipe_threads.threads;

    if (ready) {
        sort_inputs(&dispatcher, inputs, outputs, count);
        ready = dispatcher.pipes.count == 0 ||
                (stop_open_fd(&problem) && (!settings->follows || stop_on_signals(&problem)));
    }
    if (ready) {
        settings->limits = limits_choose(dispatcher.file_count, dispatcher.pipes.count,
                                         count_stream_descriptors(settings));
        progress_start(count, pipeline->array_count < pipeline->result_count);
        run_all(&dispatcher);
        progress_stop();
    } else {
        print_error("%s", problem.text);
    }
    refusals_close(&dispatcher.refusals);
    order_close(&dispatcher.order);
    pipes_close(&dispatcher.pipes);
    free(dispatcher.pipe_threads.threads);
    free(dispatcher.file_threads.threads);
    free(dispatcher.files);
    return ready && !atomic_load(&dispatcher.failed) &&
           (!stop_is_requested() ||
            (stop_is_signalled() && atomic_load(&dispatcher.next_file) >= dispatcher.file_count));
}
