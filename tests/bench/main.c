/* cubatch-bench: cubatch beside its peers and the hardware's ceilings, as ratios within one run. */
#include "proto/util/clock.h"
#include "proto/util/json.h"
#include "tests/bench/bench.h"

#include <assert.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define EXIT_USAGE 2
#define EXIT_MISSED 3

#define CASE(name, summary)                                                                        \
    {                                                                                              \
#name, case_##name, summary                                                                \
    }
static const struct bench_case {
    const char *name;
    case_call *run;
    const char *summary;
} cases[] = {
    CASE(ceilings, "the link, the device's memory, and a launch"),
    CASE(small, "4 KiB jobs, 64 in flight in each of 12 processes"),
    CASE(stacked, "the same items, with each process's 64 in one stacked job"),
    CASE(sync, "4 KiB jobs, 1 in flight in each of 12 processes"),
    CASE(latency, "one such job at a time"),
    CASE(crowd, "small, beside 1,000 idle connections"),
    CASE(memory, "the GPU memory that small holds"),
    CASE(kernel, "small, through a user's kernel"),
    CASE(video, "1080p frames to tensors, from 12 processes"),
    CASE(python, "the same from Python"),
    CASE(motion, "motion detection, from 32 processes"),
    CASE(crops, "2,000 images, each with its own crop box, beside one fixed box"),
    CASE(resident, "256 frames of mixed sizes on the device"),
    CASE(steps, "each image step alone, on 1080p frames on the device, beside NPP"),
    CASE(ragged, "1 GiB on the device, in items of 1 byte to 64 MiB"),
    CASE(stats, "1 GiB on the device, as one item"),
    CASE(isolation, "a light client beside a heavy one"),
    CASE(costly, "a light client beside four whose jobs are long, and what slicing costs"),
    CASE(shares, "clients with different depths and priorities"),
    CASE(connect, "from connecting to a first result"),
    CASE(idle, "the processor time of an idle daemon"),
    CASE(scale, "ten times the clients, and the items"),
    CASE(budget_item, "an 8 GiB item through 256 MiB"),
    CASE(budget_ragged, "100,000 items, likewise"),
    CASE(budget_video, "frames that grow, likewise"),
    CASE(recovery, "what 15 faults on the GPU cost the other clients"),
    CASE(jpeg_cubatch, "JPEG files to tensors in buffers, from 12 processes"),
    CASE(jpeg_optimized, "the same with optimized Huffman tables, and then trusted too"),
    CASE(jpeg_decoder, "the same files through bare nvJPEG"),
    CASE(jpeg_cuda, "jpeg_cubatch without the JPEG hardware"),
    CASE(loader_cubatch, "JPEG files to augmented PyTorch batches, in one process"),
    CASE(loader_torch, "the same from a DataLoader on all the cores"),
    CASE(loader_training, "ResNet-50's training on a resident batch, and fed by the loader"),
    CASE(classify_cubatch, "JPEG files to ResNet-50's best classes: rates, memory and latency"),
    CASE(classify_model, "the model in bare ONNX Runtime, on resident batches of 64"),
    CASE(classify_mps, "12 processes with a session each, under MPS"),
    CASE(classify_torch, "PyTorch, fed by a DataLoader with batches of 64"),
    CASE(classify_cuda, "classify_cubatch without the JPEG hardware"),
    CASE(classify_trap, "what a kernel's trap costs the clients that classify"),
    CASE(cameras_cubatch, "32 streams of H.264 to motion and ResNet-50's classes: rate and memory"),
    CASE(cameras_decoder, "the same streams through NVDEC alone"),
    CASE(cameras_mps, "32 processes with a decoder and a session each, under MPS"),
    CASE(cameras_live,
         "64 streams in real time, with garbage, a killed client and a killed worker"),
};

enum {
    CASE_COUNT = sizeof cases / sizeof cases[0]
};

static void print_help(FILE *stream)
{
    (void)fputs(
        "Usage: cubatch-bench [--backend cuda|cpu] [--quick] [--strict] [--json] [CASE]...\n\n"
        "Starts private daemons, checks their results, and times them beside their peers.\n"
        "With no case named, it runs them all. A name such as classify stands for all\n"
        "the cases that start with that word.\n\n",
        stream);
    for (unsigned i = 0; i < CASE_COUNT; i++)
        (void)fprintf(stream, "  %-17s %s\n", cases[i].name, cases[i].summary);
    (void)fputs("\n  --backend cpu  leaves out all that needs the GPU, and judges nothing\n"
                "  --quick        checks that everything runs, too briefly to judge the targets\n"
                "  --strict       a missed target gives exit status 3\n"
                "  --json         the figures, ratios, limits and missed targets as one object\n\n"
                "Exit status: 0 done, 1 a wrong result or an error, 2 usage, 77 no GPU.\n",
                stream);
}

static_assert(CASE_COUNT <= 64, "a case has a bit in a uint64_t");

static bool is_named(const struct bench_case *one, const char *name)
{
    const size_t length = strlen(name);

    return strncmp(one->name, name, length) == 0 &&
           (one->name[length] == '\0' || one->name[length] == '_');
}

/* Returns a bit for each case named, or 0 if a name is unknown. */
static uint64_t choose_cases(int count, char **names)
{
    uint64_t chosen = count ? 0 : UINT64_MAX;

    for (int i = 0; i < count; i++) {
        uint64_t named = 0;

        for (unsigned index = 0; index < CASE_COUNT; index++)
            named |= (uint64_t)is_named(&cases[index], names[i]) << index;
        if (!named)
            return 0;
        chosen |= named;
    }
    return chosen;
}

/* For a thousand connections. */
static bool allow_all_descriptors(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return false;
    files.rlim_cur = files.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &files) == 0;
}

static int run(struct bench *bench, uint64_t chosen, bool as_json)
{
    const uint64_t since_ns = clock_now_ns();
    cJSON *report = cJSON_CreateObject();
    bool any_failed = !allow_all_descriptors();
    size_t length = 0;

    bench->table = as_json ? stderr : stdout;
    bench->figures = cJSON_AddObjectToObject(report, "figures");
    bench->ratios = cJSON_AddObjectToObject(report, "ratios");
    bench->limits = cJSON_AddObjectToObject(report, "limits");
    bench->missed = cJSON_AddArrayToObject(report, "missed");
    for (unsigned i = 0; i < CASE_COUNT; i++) {
        if (!(chosen >> i & 1))
            continue;
        (void)fprintf(bench->table, "\n== %s, at %.0f s: %s\n", cases[i].name,
                      (double)(clock_now_ns() - since_ns) / NS_PER_S, cases[i].summary);
        /* The other cases still run, and their ratios count. */
        bench->failed = fflush(bench->table) != 0;
        cases[i].run(bench);
        if (bench->failed)
            any_failed = !load_failed(cases[i].name, "it failed, and its figures do not count");
    }

    const int misses = cJSON_GetArraySize(bench->missed);
    (void)fprintf(bench->table, "\n%.0f s; targets missed: %d\n",
                  (double)(clock_now_ns() - since_ns) / NS_PER_S, misses);

    char *line = as_json ? json_print_line(report, &length) : NULL;
    any_failed |= as_json && (!line || fputs(line, stdout) < 0);
    free(line);
    cJSON_Delete(report);
    return any_failed ? EXIT_FAILURE : misses && bench->is_strict ? EXIT_MISSED : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"backend", required_argument, NULL, 'b'}, {"quick", no_argument, NULL, 'q'},
        {"strict", no_argument, NULL, 's'},        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},          {0}};
    struct bench bench = {.backend = "cuda"};
    bool as_json = false;
    int option = 0;

    while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1 && option != 'h' &&
           option != '?') {
        bench.backend = option == 'b' ? optarg : bench.backend;
        bench.quick |= option == 'q';
        bench.is_strict |= option == 's';
        as_json |= option == 'j';
    }

    const uint64_t chosen = choose_cases(argc - optind, argv + optind);
    bench.has_gpu = strcmp(bench.backend, "cuda") == 0;
    if (option != -1 || !chosen || (!bench.has_gpu && strcmp(bench.backend, "cpu") != 0)) {
        print_help(option == 'h' ? stdout : stderr);
        return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
    }
    return backend_is_missing(bench.backend) ? EXIT_SKIPPED : run(&bench, chosen, as_json);
}
