/* cubatch run: its options, and the threads that share out the inputs. */
#include "outputs.h"
#include "stream.h"

#include <getopt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Each thread has seven descriptors at most, and a process usually may have 1024. */
#define THREADS_MAX 128U
#define WINDOWS_BYTES (UINT64_C(256) << 20)

static const char help[] =
    "Usage: cubatch run PIPELINE INPUT... [-o OUTPUT]\n\n"
    "Streams all the inputs through the pipeline at once.\n\n"
    "An input is a .y4m video, whose items are its frames, or any other file as one\n"
    "item of plain bytes. - is standard input, which may carry either.\n\n"
    "A pipeline is steps with commas between them:\n"
    "  stats                   count, min, max, sum and runs of the bytes\n"
    "  histogram               how often each byte occurs\n"
    "  convert=rgb|bgr|gray    needed before the other image steps, on YUV\n"
    "  resize=WxH[:linear|nearest|area]\n"
    "  tensor[=f32|f16][:mean=R/G/B][:std=R/G/B]\n"
    "  scale=A[:B], add, mul   on a tensor, or on plain bytes read as float32; add and\n"
    "                          mul take the inputs in pairs\n"
    "  sum                     the exact sum of such floats\n"
    "  kernel=NAME[:NUMBER]... a batched kernel of your own, from --kernel\n"
    "One that ends in stats, histogram or sum prints a line of JSON for each item. Any\n"
    "other needs -o.\n\n"
    "  -o, --output FILE  a .npy file; {name} stands for the input's name without its\n"
    "                     extension\n"
    "  --matrix bt601|bt709   the video's colour matrix; bt601 by default\n"
    "  --range limited|full   the video's range; by default what its header says\n"
    "  --kernel FILE      CUDA source, PTX or a cubin, for the kernel steps\n" CODE_HELP SOCKET_HELP
    "  -h, --help\n\n"
    "Examples:\n"
    "  cubatch run stats *.bin\n"
    "  cubatch run convert=rgb,resize=224x224,tensor cam*.y4m -o {name}.npy\n"
    "  ffmpeg -i film.mp4 -f yuv4mpegpipe - | cubatch run convert=gray,stats -\n\n"
    "Exit status: 0 done, 1 a job or an input failed, 2 usage.\n";

struct run {
    struct stream_settings settings;
    const char *output_pattern;
    char **inputs;
    char **outputs; /* NULL for records */
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
};

static void run_inputs(struct run *run, struct streamer *streamer)
{
    struct problem problem;

    for (size_t i = 0; (i = atomic_fetch_add(&run->next, 1)) < run->count;) {
        if (!streamer_run(streamer, &run->settings, &run->inputs[i * run->settings.inputs],
                          run->outputs ? run->outputs[i] : NULL, &problem)) {
            complain("%s", problem.text);
            atomic_store(&run->failed, true);
        }
        /* So that another input's stall holds back none of this one's lines. */
        if (fflush(stdout) != 0)
            atomic_store(&run->failed, true);
    }
    streamer_close(streamer);
}

static void *run_thread(void *run)
{
    struct streamer streamer = {0};

    run_inputs(run, &streamer);
    return NULL;
}

static void run_all(struct run *run, struct streamer *first)
{
    const size_t wanted = run->count < THREADS_MAX ? run->count : THREADS_MAX;
    pthread_t threads[THREADS_MAX];
    size_t started = 0;

    run->settings.window_bytes = WINDOWS_BYTES / wanted;
    /* With fewer threads than wanted, the inputs only take turns. */
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, run_thread, run) == 0)
        started++;
    run_inputs(run, first);
    while (started)
        pthread_join(threads[--started], NULL);
}

static bool parse_either(const char *option, const char *first, const char *second, int *choice)
{
    *choice = strcasecmp(optarg, second) == 0;
    if (*choice || strcasecmp(optarg, first) == 0)
        return true;
    complain("%s is %s or %s, not %s", option, first, second, optarg);
    return false;
}

/* Returns an exit code, or -1 to go on. */
static int parse_options(struct run *run, int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, {"matrix", required_argument, NULL, 'm'},
        {"range", required_argument, NULL, 'r'},  {"socket", required_argument, NULL, 's'},
        {"kernel", required_argument, NULL, 'k'}, {"compile", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},         {0}};
    struct problem problem;
    bool valid = true;

    for (int option = 0;
         valid && (option = getopt_long(argc, argv, ":o:D:h", options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            run->output_pattern = optarg;
            break;
        case 'm':
            valid = parse_either("--matrix", "bt601", "bt709", &run->settings.matrix);
            break;
        case 'r':
            valid = parse_either("--range", "limited", "full", &run->settings.range);
            break;
        case 'k':
            run->settings.code.path = optarg;
            break;
        case 'D':
        case 'c':
            valid =
                code_add_option(&run->settings.code, option == 'D' ? "-D" : "", optarg, &problem);
            if (!valid)
                complain("%s", problem.text);
            break;
        case 's':
            run->settings.socket = optarg;
            break;
        case 'h':
            printf("%s", help);
            return finish_output(EXIT_SUCCESS);
        default:
            return complain_of_option("cubatch run", option, argv);
        }
    }
    return valid ? -1 : EXIT_USAGE;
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

/* Fits the operands to the pipeline. */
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
    return makes_record || outputs_name(run->output_pattern, run->inputs, run->count,
                                        run->settings.inputs, &run->outputs, problem);
}

/* Finds what would fail for every input, once and before any is read. Returns an exit code. */
static int check_pipeline(struct run *run, struct streamer *streamer)
{
    struct problem problem;

    if (run->settings.code.path && !code_read(&run->settings.code, &problem)) {
        complain("%s", problem.text);
        return EXIT_FAILURE;
    }

    const int status = streamer_connect(streamer, &run->settings);
    if (status) {
        complain("%s", cubatch_last_error());
        return streamer->gpu && (status == CUBATCH_BAD_PIPELINE || status == CUBATCH_LIMIT ||
                                 status == CUBATCH_BAD_REQUEST)
                   ? EXIT_USAGE
                   : EXIT_FAILURE;
    }
    if (match_operands(run, streamer->pipeline, &problem))
        return EXIT_SUCCESS;
    complain("%s", problem.text);
    return EXIT_USAGE;
}

int run_main(int argc, char **argv, const char *socket)
{
    struct run run = {.settings = {.socket = socket, .matrix = -1, .range = -1}};
    struct streamer streamer = {.is_first = true};
    struct problem problem;
    int exit_code = parse_options(&run, argc, argv);

    if (exit_code >= 0) {
        code_clear(&run.settings.code);
        return exit_code;
    }
    if (take_operands(&run, argc - optind, argv + optind, &problem)) {
        exit_code = check_pipeline(&run, &streamer);
    } else {
        complain("%s", problem.text);
        exit_code = EXIT_USAGE;
    }
    if (exit_code == EXIT_SUCCESS) {
        run_all(&run, &streamer);
        exit_code = atomic_load(&run.failed) ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    streamer_close(&streamer);
    code_clear(&run.settings.code);
    outputs_free(run.outputs, run.count);
    return finish_output(exit_code);
}
