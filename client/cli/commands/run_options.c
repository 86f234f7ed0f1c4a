#include "client/cli/commands/run_options.h"

#include "client/cli/commands/steps.h"
#include "client/cli/errors.h"
#include "client/cli/formats/frame.h"
#include "client/cli/io.h"
#include "client/cli/options.h"
#include "proto/seed.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char introduction[] =
    "Usage: cubatch run PIPELINE INPUT... [-o OUTPUT]\n\n"
    "Streams all the inputs through the pipeline at once.\n\n"
    "An input is a .y4m video, a .pgm, .ppm or .pnm image, a .npy array, a URL such as\n"
    "rtsp://camera/main, or - for standard input. Any other file is plain bytes, if the pipeline\n"
    "can take those. Otherwise it is decoded: common images and videos by the daemon, and the\n"
    "rest by the command. Videos need FFmpeg's libraries.\n"
    "A folder stands for the images and videos under it, sorted.\n\n"
    "A pipeline is steps with commas between them:\n";

static const char details[] =
    "A step makes a record or an array. Records are printed, as a line of JSON for each item.\n"
    "Arrays need -o. With add or mul, the inputs go in pairs.\n\n"
    "For several results, put ; between chains of steps. [label] after a chain names its\n"
    "result, and [label] before a chain starts from that result.\n\n"
    "  -o, --output FILE  .npy, .y4m, .pgm, .ppm, .pnm, .jpg, .mjpeg or .raw, or - for standard\n"
    "                     output; {name} stands for the input's name without its extension,\n"
    "                     {path} for that with its subfolders, {label} for the array's label,\n"
    "                     and {frame} for the frame's number, which makes a file for each\n"
    "  --model [NAME=]FILE   an ONNX model for the step model=NAME; by default the name is the\n"
    "                     file's without its extension\n"
    "  --stack            write the arrays of all the inputs as one .npy array, in order\n"
    "  --labels FILE      add a label beside each index; FILE has one a line, or is JSON\n"
    "  --set NAME=VALUE   the value for {NAME} in the pipeline, such as box=10,20,200,100\n"
    "  --seed N           makes the random steps draw the same in every run\n"
    "  --output-format KIND   " SINK_KINDS ", whatever the name;\n"
    "                     raw for -\n"
    "  --size WxH         other files are raw frames of this size\n"
    "  --format FORMAT    " FRAME_FORMATS "; by default their extension\n"
    "  --frames           an array's first axis is frames or other items, each with its own\n"
    "                     results; and a file of images is a video\n"
    "  --bytes            every input is plain bytes\n"
    "  --decode           decode every input, even if the pipeline can take its bytes\n"
    "  --matrix bt601|bt709|bt2020   the video's colour matrix; by default its own, or bt601\n"
    "  --range limited|full   the video's range; by default its own, or limited\n"
    "  --follow           reconnect to a URL or a named pipe that drops, until Ctrl-C\n"
    "  --timeout-ms N     how long a URL may send no video; 10000 by default\n"
    "  --priority low|normal|high   the share of a busy GPU; normal by default\n"
    "  --wait-ms N        how long to wait for a daemon that restarts; 30000 by default\n"
    "  --kernel FILE      CUDA source, PTX or a cubin, for the kernel steps\n" COMPILER_HELP
        SOCKET_HELP "  -h, --help\n\n"
    "Examples:\n"
    "  cubatch run stats *.bin\n"
    "  cubatch run summary weights.npy\n"
    "  cubatch run 'crop={box}[cut];summary[all]' a.ppm --set box=0,0,64,64 -o {label}.npy\n"
    "  cubatch run convert=rgb,resize=256,crop=224x224,tensor photos/ --stack -o all.npy\n"
    "  cubatch run --model net.onnx convert=rgb,resize=224x224,tensor,model=net,top=5 photos/\n"
    "  cubatch run convert=rgb,letterbox=640x640,tensor cam*.mp4 -o {name}.npy\n"
    "  cubatch run --follow convert=gray,background=0.05,threshold=25,boxes rtsp://camera/main\n"
    "  cubatch run convert=gray,blur=5,diff,threshold=25,bbox cam.nv12 --size 1920x1080\n\n"
    "Exit status: 0 done, 1 a job or an input failed, 2 usage.\n";

static bool parse_either(const char *option, const char *first, const char *second, int *choice,
                         struct problem *problem)
{
    *choice = strcasecmp(optarg, second) == 0;
    return *choice || strcasecmp(optarg, first) == 0 ||
           fail(problem, "%s is %s or %s, not %s", option, first, second, optarg);
}

static bool parse_matrix(int *matrix, struct problem *problem)
{
    static const char *const names[] = {
        [CUBATCH_BT601] = "bt601", [CUBATCH_BT709] = "bt709", [CUBATCH_BT2020] = "bt2020"};

    for (*matrix = 0; *matrix <= CUBATCH_BT2020; ++*matrix)
        if (strcasecmp(optarg, names[*matrix]) == 0)
            return true;
    return fail(problem, "--matrix is bt601 or bt709 or bt2020, not %s", optarg);
}

static bool parse_priority(int *priority, struct problem *problem)
{
    static const char *const names[] = {[CUBATCH_NORMAL_PRIORITY] = "normal",
                                        [CUBATCH_LOW_PRIORITY] = "low",
                                        [CUBATCH_HIGH_PRIORITY] = "high"};

    for (*priority = 0; *priority <= CUBATCH_HIGH_PRIORITY; ++*priority)
        if (strcasecmp(optarg, names[*priority]) == 0)
            return true;
    return fail(problem, "--priority is low, normal or high, not %s", optarg);
}

static bool parse_size(struct cubatch_job *job, struct problem *problem)
{
    char *end = NULL;
    const unsigned long long width =
        optarg[strspn(optarg, "0123456789xX")] ? 0 : strtoull(optarg, &end, 10);
    const unsigned long long height = width && *end ? strtoull(end + 1, &end, 10) : 0;

    job->width = (uint32_t)width;
    job->height = (uint32_t)height;
    return (width - 1 < SIDE_MAX && height - 1 < SIDE_MAX && !*end) ||
           fail(problem, "--size is such as 1920x1080, with sides of 1 to %u, not %s", SIDE_MAX,
                optarg);
}

static bool apply(struct stream_settings *settings, int option, struct problem *problem)
{
    struct input_settings *input = &settings->input;
    const enum input_kind kind = option == 'b' ? INPUT_BYTES : INPUT_CODED;

    switch (option) {
    case 'O':
        settings->output_kind = sink_kind_named(optarg);
        return settings->output_kind ||
               fail(problem, "--output-format is " SINK_KINDS ", not %s", optarg);
    case 'z':
        return parse_size(&input->raw, problem);
    case 'f':
        input->raw.format = frame_format(optarg);
        return input->raw.format || fail(problem, "--format is " FRAME_FORMATS ", not %s", optarg);
    case 'F':
        return input->frames = true;
    case 'b':
    case 'd':
        if (input->kind && input->kind != kind)
            return fail(problem, "give --bytes or --decode, not both");
        input->kind = kind;
        return true;
    case 'm':
        return parse_matrix(&settings->matrix, problem);
    case 'r':
        return parse_either("--range", "limited", "full", &settings->range, problem);
    case 'p':
        return parse_priority(&settings->priority, problem);
    case 'w':
        return parse_numbers("--wait-ms", &settings->wait_ms, 1, 0, problem);
    case 'T':
        return parse_numbers("--timeout-ms", &settings->timeout_ms, 1, 1, problem);
    case 'L':
        return settings->follows = true;
    case 'S':
        return parameters_add(&settings->parameters, optarg, problem);
    case 'e':
        settings->has_seed = true;
        return seed_parse(optarg, &settings->seed) ||
               fail(problem, "--seed is a whole number from 0 to 2^64 - 1, not %s", optarg);
    case 'M':
        return models_add(&settings->models, optarg, problem);
    case 'k':
        return (settings->code.path = optarg);
    case 's':
        return (settings->socket = optarg);
    default:
        return kernel_file_add_option(&settings->code, option == 'D' ? "-D" : "", optarg, problem);
    }
}

int run_parse_options(struct stream_settings *settings, struct run_options *chosen, int argc,
                      char **argv)
{
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"output-format", required_argument, NULL, 'O'},
                                            {"size", required_argument, NULL, 'z'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"frames", no_argument, NULL, 'F'},
                                            {"bytes", no_argument, NULL, 'b'},
                                            {"decode", no_argument, NULL, 'd'},
                                            {"matrix", required_argument, NULL, 'm'},
                                            {"range", required_argument, NULL, 'r'},
                                            {"set", required_argument, NULL, 'S'},
                                            {"kernel", required_argument, NULL, 'k'},
                                            {"model", required_argument, NULL, 'M'},
                                            {"compile", required_argument, NULL, 'c'},
                                            {"socket", required_argument, NULL, 's'},
                                            {"priority", required_argument, NULL, 'p'},
                                            {"wait-ms", required_argument, NULL, 'w'},
                                            {"labels", required_argument, NULL, 'l'},
                                            {"stack", no_argument, NULL, 't'},
                                            {"follow", no_argument, NULL, 'L'},
                                            {"timeout-ms", required_argument, NULL, 'T'},
                                            {"seed", required_argument, NULL, 'e'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const struct input_settings *input = &settings->input;
    struct problem problem = {""};
    bool valid = true;

    for (int option = 0;
         valid && (option = getopt_long(argc, argv, ":o:D:h", options, NULL)) != -1;) {
        if (option == '?' || option == ':')
            return refuse_option("cubatch run", option, argv);
        if (option == 'h') {
            printf("%s", introduction);
            const int exit_code = steps_show(NULL, false);
            printf("%s", details);
            return finish_output(exit_code);
        }
        if (option == 'o')
            chosen->output_pattern = optarg;
        else if (option == 'l')
            chosen->labels_path = optarg;
        else if (option == 't')
            chosen->stacks = true;
        else
            valid = apply(settings, option, &problem);
    }
    if (valid && input->raw.format && !input->raw.width)
        valid = fail(&problem, "--format is for raw frames, which need --size too");
    if (valid && input->raw.width && input->kind)
        valid =
            fail(&problem, "--size is for raw frames, and does not go with --bytes or --decode");
    if (valid && settings->follows && chosen->stacks)
        valid = fail(&problem, "--stack needs inputs that end, so it does not go with --follow");
    if (!valid)
        print_error("%s", problem.text);
    return valid ? -1 : EXIT_USAGE;
}
