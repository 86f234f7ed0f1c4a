/* A thread for each video, all on one connection. Every frame becomes a network's input, and the
 * program prints each video's mean value where a real one would run the network.
 *
 *     cc video_threads.c -lcubatch -pthread && ./a.out a.y4m b.y4m
 *
 * To stay short, it reads only 8-bit 4:2:0 y4m with the size first, as ffmpeg writes it.
 */
#include <cubatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIPELINE "convert=rgb,resize=224x224,tensor"
#define TENSOR_VALUES ((size_t)3 * 224 * 224)

struct video {
    cubatch *gpu;
    const char *path;
    pthread_t thread;
    int failed;
};

static const char *read_header(FILE *file, struct cubatch_job *job)
{
    char line[256];

    if (!fgets(line, sizeof line, file) || strncmp(line, "YUV4MPEG2 W", 11) != 0 ||
        !strstr(line, " H") || (strstr(line, " C") && !strstr(line, " C420")) ||
        strstr(line, "420p1"))
        return "not 8-bit 4:2:0 y4m";
    job->format = CUBATCH_I420;
    job->width = (uint32_t)strtoul(line + 11, NULL, 10);
    job->height = (uint32_t)strtoul(strstr(line, " H") + 2, NULL, 10);
    job->range = strstr(line, "XCOLORRANGE=FULL") ? CUBATCH_FULL_RANGE : CUBATCH_LIMITED_RANGE;
    job->input[0].size = (uint64_t)job->width * job->height +
                         (uint64_t)2 * ((job->width + 1) / 2) * ((job->height + 1) / 2);
    return NULL;
}

/* Returns what went wrong, or NULL. */
static const char *process(const struct video *video, FILE *file)
{
    struct cubatch_job job = {.output.size = TENSOR_VALUES * sizeof(float)};
    const char *problem = read_header(file, &job);
    char line[256];
    double sum = 0;
    long frames = 0;

    if (problem)
        return problem;
    /* Ordinary memory would do, but in a region nothing is copied. Closing frees it. */
    if (cubatch_region_alloc(video->gpu, job.output.size + job.input[0].size, &job.output.data))
        return cubatch_last_error();
    float *tensor = job.output.data;
    void *frame = tensor + TENSOR_VALUES;
    job.input[0].data = frame;

    for (; fgets(line, sizeof line, file); frames++) {
        if (fread(frame, 1, job.input[0].size, file) != job.input[0].size)
            return "a frame is cut short";
        if (cubatch_run(video->gpu, PIPELINE, &job, NULL))
            return cubatch_last_error();
        for (size_t i = 0; i < TENSOR_VALUES; i++)
            sum += tensor[i];
    }
    printf("%s: %ld frames, mean %.4f\n", video->path, frames,
           frames ? sum / (double)frames / (double)TENSOR_VALUES : 0);
    return ferror(file) ? "cannot be read" : NULL;
}

static void *run_video(void *argument)
{
    struct video *video = argument;
    FILE *file = fopen(video->path, "rb");
    const char *problem = file ? process(video, file) : "cannot be opened";

    if (problem)
        (void)fprintf(stderr, "%s: %s\n", video->path, problem);
    video->failed = problem != NULL;
    if (file)
        (void)fclose(file);
    return NULL;
}

int main(int argc, char **argv)
{
    struct video *videos = calloc((size_t)argc, sizeof *videos);
    cubatch *gpu = NULL;
    int started = 1;

    if (argc < 2 || !videos || cubatch_connect(NULL, &gpu)) {
        (void)fprintf(stderr, "%s\n",
                      argc < 2 ? "usage: video_threads VIDEO.y4m..."
                      : videos ? cubatch_last_error()
                               : "out of memory");
        free(videos);
        return EXIT_FAILURE;
    }
    for (; started < argc; started++) {
        videos[started] = (struct video){.gpu = gpu, .path = argv[started]};
        if (pthread_create(&videos[started].thread, NULL, run_video, &videos[started]) != 0) {
            (void)fprintf(stderr, "%s: cannot start a thread\n", argv[started]);
            break;
        }
    }

    int failed = started < argc;
    for (int i = 1; i < started; i++) {
        pthread_join(videos[i].thread, NULL);
        failed |= videos[i].failed;
    }
    cubatch_close(gpu);
    free(videos);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
