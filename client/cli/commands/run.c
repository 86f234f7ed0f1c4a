/* `cubatch run` checks its operands, and divides the inputs among threads. */
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_options.h"
#include "client/cli/commands/run_outputs.h"
#include "client/cli/commands/run_progress.h"
#include "client/cli/errors.h"
#include "client/cli/io.h"
#include "client/cli/options.h"
#include "client/cli/paths.h"

#include <getopt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define THREADS_MAX 128U
#define THREAD_DESCRIPTORS 12U
#define WINDOWS_BYTES (UINT64_C(256) << 20)

struct run {
    struct stream_settings settings;
    const char *output_pattern;
    char **inputs;
    char **outputs; /* This is NULL if the pipeline makes records. */
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
};

static void run_inputs(struct run *run, struct stream_client *client)
{
    struct problem problem;

    for (size_t i = 0; (i = atomic_fetch_add(&run->next, 1)) < run->count;) {
        if (!stream_client_run(client, &run->settings, &run->inputs[i * run->settings.inputs],
                               run->outputs ? run->outputs[i] : NULL, &problem)) {
            print_error("%s", problem.text);
            atomic_store(&run->failed, true);
        }
        progress_count_input();
        /* The flush keeps this input's lines from being delayed if another input stalls. */
        if (fflush(stdout) != 0)
            atomic_store(&run->failed, true);
    }
    stream_client_close(client);
}

static void *run_thread(void *run)
{
    struct stream_client client = {0};

    run_inputs(run, &client);
    return NULL;
}

/* Raises the limit on descriptors, and returns how many threads that limit allows. */
static size_t count_threads(void)
{
    struct rlimit files = {1024, 1024};

    if (getrlimit(RLIMIT_NOFILE, &files) == 0 &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;

    const rlim_t most = files.rlim_cur / THREAD_DESCRIPTORS;
    return most < 1 ? 1 : most < THREADS_MAX ? most : THREADS_MAX;
}

static void run_all(struct run *run, struct stream_client *first)
{
    const size_t most = count_threads();
    const size_t wanted = run->count < most ? run->count : most;
    pthread_t threads[THREADS_MAX];
    size_t started = 0;

    run->settings.window_bytes = WINDOWS_BYTES / (wanted ? wanted : 1);
    progress_start(run->count, !run->outputs);
    /* If a thread cannot be started, the others take its inputs in turn. */
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, run_thread, run) == 0)
        started++;
    run_inputs(run, first);
    while (started)
        pthread_join(threads[--started], NULL);
    progress_stop();
}

static bool take_operands(struct run *run, int count, char **operands, struct problem *problem)
{
    size_t standard = 0;

    if (count < 2)
        return fail(problem,
                    "run needs a pipeline and an input, which may be -; see cubatch run --help");
    run->settings.pipeline = operands[0];
    run->inputs = operands + 1;
    run->count = (size_t)count - 1;
    for (size_t i = 0; i < run->count; i++)
        standard += strcmp(run->inputs[i], "-") == 0;
    return standard < 2 || fail(problem, "standard input can be read only once");
}

static bool choose_output_kind(struct run *run, struct problem *problem)
{
    const char *extension = path_extension(run->output_pattern);
    const bool is_standard = strcmp(run->output_pattern, "-") == 0;
    enum sink_kind *kind = &run->settings.output_kind;

    if (is_standard && isatty(STDOUT_FILENO))
        return fail(problem, "the output is not text, and standard output is a terminal");
    if (!*kind)
        *kind = is_standard ? SINK_RAW : sink_kind_named(extension + (*extension != '\0'));
    return *kind || fail(problem,
                         "cannot write %s: its name must end in .npy, .y4m, .pgm, .ppm, .pnm or "
                         ".raw, unless --output-format says which it is",
                         run->output_pattern);
}

/* Finds out what the pipeline does with plain data, by having the daemon describe small items. */
static void probe(struct run *run, const struct stream_client *client)
{
    struct input_settings *input = &run->settings.input;
    struct cubatch_job job = {.pipeline = client->pipeline, .input = {{.size = sizeof(float)}}};
    struct cubatch_shape shape;

    input->takes_bytes = cubatch_describe(client->gpu, NULL, &job, &shape) != CUBATCH_BAD_SHAPE;
    job.input[0].size = 1;
    input->needs_floats = input->takes_bytes &&
                          cubatch_describe(client->gpu, NULL, &job, &shape) == CUBATCH_BAD_SHAPE;
    input->needs_whole = run->settings.code.path;
}

/* Prints the pipeline with a caret under the column that the daemon's message names. */
static void show_column(const char *pipeline, const char *message)
{
    const char *mention = strstr(message, " column ");
    const unsigned long column = mention ? strtoul(mention + strlen(" column "), NULL, 10) : 0;

    if (column && column <= strlen(pipeline) + 1) {
        print_error("  %s", pipeline);
        print_error("  %*s", (int)column, "^");
    }
}

/* Checks that the inputs and the output suit the pipeline, and names the output files. */
static bool match_operands(struct run *run, const cubatch_pipeline *pipeline,
                           struct problem *problem)
{
    const bool makes_record = cubatch_pipeline_makes_record(pipeline);

    run->settings.inputs = cubatch_pipeline_inputs(pipeline) == 2 ? 2 : 1;
    if (run->count % run->settings.inputs)
        return fail(problem, "this pipeline takes its inputs in pairs, and there are %zu",
                    run->count);
    run->count /= run->settings.inputs;
    if (makes_record && run->output_pattern)
        return fail(problem,
                    "this pipeline prints records, so it takes no -o: redirect standard output");
    if (!makes_record && !run->output_pattern)
        return fail(problem, "this pipeline makes arrays, so it needs -o, as in -o {name}.npy");
    return makes_record || (choose_output_kind(run, problem) &&
                            outputs_name(run->output_pattern, run->inputs, run->count,
                                         run->settings.inputs, &run->outputs, problem));
}

/* Finds the errors that every input would have, so that each is reported once and before any input
 * is read. Returns an exit code. */
static int check_pipeline(struct run *run, struct stream_client *client)
{
    struct problem problem;

    if (run->settings.code.path && !kernel_file_read(&run->settings.code, &problem)) {
        print_error("%s", problem.text);
        return EXIT_FAILURE;
    }

    const int status = stream_client_connect(client, &run->settings);
    if (status) {
        print_error("%s", cubatch_last_error());
        if (status == CUBATCH_BAD_PIPELINE)
            show_column(run->settings.pipeline, cubatch_last_error());
        return client->gpu && (status == CUBATCH_BAD_PIPELINE || status == CUBATCH_LIMIT ||
                               status == CUBATCH_BAD_REQUEST)
                   ? EXIT_USAGE
                   : EXIT_FAILURE;
    }
    probe(run, client);
    if (match_operands(run, client->pipeline, &problem))
        return EXIT_SUCCESS;
    print_error("%s", problem.text);
    return EXIT_USAGE;
}

int run_main(int argc, char **argv, const char *socket)
{
    struct run run = {.settings = {.socket = socket, .matrix = -1, .range = -1}};
    struct stream_client client = {.is_first = true};
    struct problem problem;
    int exit_code = run_parse_options(&run.settings, &run.output_pattern, argc, argv);

    if (exit_code >= 0) {
        kernel_file_clear(&run.settings.code);
        return exit_code;
    }
    if (take_operands(&run, argc - optind, argv + optind, &problem)) {
        exit_code = check_pipeline(&run, &client);
    } else {
        print_error("%s", problem.text);
        exit_code = EXIT_USAGE;
    }
    if (exit_code == EXIT_SUCCESS) {
        run_all(&run, &client);
        exit_code = atomic_load(&run.failed) ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    stream_client_close(&client);
    kernel_file_clear(&run.settings.code);
    outputs_free(run.outputs, run.count);
    return finish_output(exit_code);
}
