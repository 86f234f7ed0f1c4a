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
#define THREAD_DESCRIPTORS 12U /* These include one output file. */
#define WINDOWS_BYTES (UINT64_C(256) << 20)

struct run {
    struct stream_settings settings;
    const char *output_pattern;
    char **inputs;
    char **outputs; /* This is NULL if the pipeline makes only records. */
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
};

static void run_inputs(struct run *run, struct stream_client *client)
{
    const struct pipeline_outline *pipeline = &run->settings.outline;
    struct problem problem;

    for (size_t i = 0; (i = atomic_fetch_add(&run->next, 1)) < run->count;) {
        if (!stream_client_run(client, &run->settings, &run->inputs[i * pipeline->inputs],
                               run->outputs ? &run->outputs[i * pipeline->array_count] : NULL,
                               &problem)) {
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
static size_t count_threads(size_t output_files)
{
    struct rlimit files = {1024, 1024};

    if (getrlimit(RLIMIT_NOFILE, &files) == 0 &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;

    const rlim_t most =
        files.rlim_cur / (THREAD_DESCRIPTORS + (output_files ? output_files - 1 : 0));
    return most < 1 ? 1 : most < THREADS_MAX ? most : THREADS_MAX;
}

static void run_all(struct run *run, struct stream_client *first)
{
    const struct pipeline_outline *pipeline = &run->settings.outline;
    const size_t most = count_threads(pipeline->array_count);
    const size_t wanted = run->count < most ? run->count : most;
    pthread_t threads[THREADS_MAX];
    size_t started = 0;

    run->settings.window_bytes = WINDOWS_BYTES / (wanted ? wanted : 1);
    progress_start(run->count, pipeline->array_count < pipeline->result_count);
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

/* Checks that the inputs and the output suit the pipeline, and names the output files. */
static bool match_operands(struct run *run, struct problem *problem)
{
    const struct pipeline_outline *pipeline = &run->settings.outline;

    if (run->count % pipeline->inputs)
        return fail(problem, "this pipeline takes its inputs in pairs, and there are %zu",
                    run->count);
    run->count /= pipeline->inputs;
    return outputs_check_pattern(run->output_pattern, pipeline, problem) &&
           (!run->output_pattern || (choose_output_kind(run, problem) &&
                                     outputs_name(run->output_pattern, pipeline, run->inputs,
                                                  run->count, &run->outputs, problem)));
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
        if (status == CUBATCH_BAD_PIPELINE)
            pipeline_print_refusal(run->settings.pipeline, cubatch_last_error());
        else
            print_error("%s", cubatch_last_error());
        return client->gpu && (status == CUBATCH_BAD_PIPELINE || status == CUBATCH_LIMIT ||
                               status == CUBATCH_BAD_REQUEST)
                   ? EXIT_USAGE
                   : EXIT_FAILURE;
    }
    run->settings.input.needs_whole = run->settings.code.path;
    if (pipeline_examine(client->gpu, client->pipeline, &run->settings.parameters,
                         &run->settings.outline, &run->settings.input, &problem) &&
        match_operands(run, &problem))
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
    outputs_free(run.outputs);
    return finish_output(exit_code);
}
