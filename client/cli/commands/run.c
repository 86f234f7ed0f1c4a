/* `cubatch run` checks its operands, and hands the inputs to its threads. */
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_options.h"
#include "client/cli/commands/run_outputs.h"
#include "client/cli/commands/run_pool.h"
#include "client/cli/commands/run_threads.h"
#include "client/cli/errors.h"
#include "client/cli/io.h"
#include "client/cli/options.h"
#include "client/cli/paths.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct run {
    struct stream_settings settings;
    const char *output_pattern;
    char **inputs;
    char **outputs; /* This is NULL if the pipeline makes only records. */
    size_t count;
};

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

static int refuse_pipeline(const struct run *run, int status)
{
    if (status == CUBATCH_BAD_PIPELINE)
        pipeline_print_refusal(run->settings.pipeline, cubatch_last_error());
    else
        print_error("%s", pool_explain(status));
    return status == CUBATCH_BAD_PIPELINE || status == CUBATCH_LIMIT ||
                   status == CUBATCH_BAD_REQUEST
               ? EXIT_USAGE
               : EXIT_FAILURE;
}

/* Finds the errors that every input would have, so that each is reported once and before any input
 * is read. Returns an exit code. */
static int check_pipeline(struct run *run)
{
    struct stream_settings *settings = &run->settings;
    enum examination outcome = EXAMINATION_CUT_OFF;
    struct problem problem;

    if (settings->code.path && !kernel_file_read(&settings->code, &problem)) {
        print_error("%s", problem.text);
        return EXIT_FAILURE;
    }
    settings->input.needs_whole = settings->code.path;
    for (unsigned tries = 0; outcome == EXAMINATION_CUT_OFF && tries < LOSSES_MAX; tries++) {
        struct lease lease = {0};
        const int status = pool_acquire(settings, &lease);

        if (status)
            return refuse_pipeline(run, status);
        outcome = pipeline_examine(lease.connection->gpu, lease.pipeline, &settings->parameters,
                                   &settings->outline, &settings->input, &problem);
        pool_release(&lease);
    }
    if (outcome == EXAMINATION_PASSED && match_operands(run, &problem))
        return EXIT_SUCCESS;
    print_error("%s", problem.text);
    return outcome == EXAMINATION_CUT_OFF ? EXIT_FAILURE : EXIT_USAGE;
}

int run_main(int argc, char **argv, const char *socket)
{
    struct run run = {
        .settings = {.socket = socket, .matrix = -1, .range = -1, .wait_ms = WAIT_MS_DEFAULT}};
    struct problem problem;
    int exit_code = run_parse_options(&run.settings, &run.output_pattern, argc, argv);

    if (exit_code >= 0) {
        kernel_file_clear(&run.settings.code);
        return exit_code;
    }
    if (take_operands(&run, argc - optind, argv + optind, &problem)) {
        exit_code = check_pipeline(&run);
    } else {
        print_error("%s", problem.text);
        exit_code = EXIT_USAGE;
    }
    if (exit_code == EXIT_SUCCESS &&
        !threads_run_inputs(&run.settings, run.inputs, run.outputs, run.count))
        exit_code = EXIT_FAILURE;
    pool_close();
    kernel_file_clear(&run.settings.code);
    outputs_free(run.outputs);
    return finish_output(exit_code);
}
