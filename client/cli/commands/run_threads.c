#include "client/cli/commands/run_threads.h"

#include "client/cli/commands/run_pipes.h"
#include "client/cli/commands/run_progress.h"
#include "client/cli/io.h"
#include "client/cli/stop.h"

#include <stdatomic.h>
#include <stdlib.h>

/* ffmpeg needs its log and two pipes. */
#define DECODER_DESCRIPTORS 5U

struct crew {
    const struct stream_settings *settings;
    atomic_bool failed;

    struct task *files;
    size_t file_count;
    atomic_size_t next_file;
    pthread_t *file_threads;

    /* One thread at a time watches the pipes, and it holds this lock. */
    pthread_mutex_t pipes_lock;
    struct pipe_set pipes;
    pthread_t *pipe_threads;
    atomic_size_t pipe_threads_started;
    atomic_size_t pipe_threads_idle;
};

static void run_task(struct crew *crew, struct client *client, const struct task *task)
{
    struct problem problem;
    const bool succeeded = stream_run(client, crew->settings, task, &problem);

    /* The flush keeps this input's lines from being delayed if another input stalls. A failure is
     * reported once, by finish_output. */
    if (!flush_output())
        (void)stop_request();
    if (!succeeded && !stop_is_requested())
        print_error("%s", problem.text);
    if (!succeeded)
        atomic_store(&crew->failed, true);
    progress_count_input();
}

static void *run_files(void *context)
{
    struct crew *crew = context;
    struct client client = {.reads_files = true};

    for (size_t i = 0;
         !stop_is_requested() && (i = atomic_fetch_add(&crew->next_file, 1)) < crew->file_count;)
        run_task(crew, &client, &crew->files[i]);
    client_close(&client);
    return NULL;
}

static void *run_pipes(void *context);

/* If no thread can be started, the pipes wait for one that is running. */
static void start_pipe_thread(struct crew *crew)
{
    const size_t started = atomic_load(&crew->pipe_threads_started);

    if (started < crew->settings->limits.pipe_threads &&
        pthread_create(&crew->pipe_threads[started], NULL, run_pipes, crew) == 0)
        atomic_store(&crew->pipe_threads_started, started + 1);
}

/* Waits for a pipe that has data, and sees to it that another thread watches the rest. */
static bool take_pipe(struct crew *crew, struct task *task)
{
    atomic_fetch_add(&crew->pipe_threads_idle, 1);
    pthread_mutex_lock(&crew->pipes_lock);

    const bool got = pipes_take(&crew->pipes, task);
    if (atomic_fetch_sub(&crew->pipe_threads_idle, 1) == 1 && got &&
        crew->pipes.taken < crew->pipes.count)
        start_pipe_thread(crew);
    pthread_mutex_unlock(&crew->pipes_lock);
    return got;
}

static void *run_pipes(void *context)
{
    struct crew *crew = context;

    for (struct task task; take_pipe(crew, &task);) {
        struct client client = {0};

        run_task(crew, &client, &task);
        client_close(&client);
    }
    return NULL;
}

static void run_all(struct crew *crew)
{
    size_t started = 0;

    pthread_mutex_lock(&crew->pipes_lock);
    start_pipe_thread(crew);
    pthread_mutex_unlock(&crew->pipes_lock);
    /* If a thread cannot be started, the others take its files in turn. */
    while (started + 1 < crew->settings->limits.file_threads &&
           pthread_create(&crew->file_threads[started], NULL, run_files, crew) == 0)
        started++;
    run_files(crew);
    while (started)
        pthread_join(crew->file_threads[--started], NULL);
    if (atomic_load(&crew->pipe_threads_started) == 0)
        run_pipes(crew);
    /* Only a running thread starts another, so the count is final once all before it have ended. */
    for (size_t i = 0; i < atomic_load(&crew->pipe_threads_started); i++)
        pthread_join(crew->pipe_threads[i], NULL);
}

static void sort_inputs(struct crew *crew, char *const *inputs, char *const *outputs, size_t count)
{
    const struct pipeline_outline *pipeline = &crew->settings->outline;

    for (size_t i = 0; i < count; i++) {
        const struct task task = {.inputs = &inputs[i * pipeline->inputs],
                                  .outputs = outputs ? &outputs[i * pipeline->array_count] : NULL,
                                  .fd = -1};

        if (source_may_stall(task.inputs[0]) ||
            (pipeline->inputs == 2 && source_may_stall(task.inputs[1])))
            pipes_add(&crew->pipes, &task);
        else
            crew->files[crew->file_count++] = task;
    }
}

/* Returns how many descriptors one input may need. That includes one for making a region. */
static size_t count_stream_descriptors(const struct stream_settings *settings)
{
    const bool may_decode = settings->input.kind == INPUT_CODED || !settings->input.takes_bytes;

    return settings->outline.inputs * (1 + (may_decode ? DECODER_DESCRIPTORS : 0)) +
           settings->outline.array_count + 1;
}

bool threads_run_inputs(struct stream_settings *settings, char *const *inputs, char *const *outputs,
                        size_t count)
{
    const struct pipeline_outline *pipeline = &settings->outline;
    struct crew crew = {.settings = settings,
                        .files = calloc(count, sizeof *crew.files),
                        .file_threads = calloc(count, sizeof *crew.file_threads),
                        .pipes_lock = PTHREAD_MUTEX_INITIALIZER,
                        .pipe_threads = calloc(count, sizeof *crew.pipe_threads)};
    struct problem problem = {"out of memory"};
    bool ready =
        pipes_init(&crew.pipes, count) && crew.files && crew.file_threads && crew.pipe_threads;

    if (ready) {
        sort_inputs(&crew, inputs, outputs, count);
        ready = crew.pipes.count == 0 || stop_open_fd(&problem);
    }
    if (ready) {
        settings->limits =
            limits_choose(crew.file_count, crew.pipes.count, count_stream_descriptors(settings));
        crew.pipes.watched_max = settings->limits.watched_pipes;
        progress_start(count, pipeline->array_count < pipeline->result_count);
        run_all(&crew);
        progress_stop();
    } else {
        print_error("%s", problem.text);
    }
    pipes_close(&crew.pipes);
    free(crew.pipe_threads);
    free(crew.file_threads);
    free(crew.files);
    return ready && !atomic_load(&crew.failed) && !stop_is_requested();
}
