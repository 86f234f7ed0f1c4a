#include "client/cli/formats/decoder.h"

#include "client/cli/io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define YUV_FORMATS "format=yuv420p|yuvj420p|yuv422p|yuvj422p|yuv444p|yuvj444p|gray"
#define ALL_FRAMES "4611686018427387904"
#define RAW_HINT "for raw frames, give --size and --format"

static void close_fd(int *fd)
{
    /* A pipe or a memfd has nothing to flush, so closing it cannot lose data. */
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

static void *copy_to_ffmpeg(void *argument)
{
    struct decoder *decoder = argument;
    struct source *coded = &decoder->coded;
    struct problem problem;
    sigset_t broken_pipe;

    /* A failure here ends ffmpeg's input early, and ffmpeg reports that. */
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
    for (int byte = 0; source_read_byte(coded, &byte, &problem) && byte >= 0;
         coded->start = coded->end)
        if (!write_all(decoder->input_fd, coded->buffer + coded->start - 1,
                       coded->end - coded->start + 1))
            break;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    close_fd(&decoder->input_fd);
    return NULL;
}

/* Starts ffmpeg. Returns 0 or an errno value. */
static int spawn(struct decoder *decoder, int input, int output, bool as_images)
{
    const bool is_file = decoder->coded.is_file;
    /* y4m cannot hold RGB. Allowing RGB makes ffmpeg fail on an RGB video, and decoder_open then
     * tries again for images. Only a file can be read twice, so a pipe is converted to YUV. */
    const char *formats = as_images ? "format=gray|rgb24"
                          : is_file ? YUV_FORMATS "|rgb24"
                                    : YUV_FORMATS;
    const char *arguments[] = {"ffmpeg",
                               "-nostdin",
                               "-v",
                               "error",
                               "-protocol_whitelist",
                               is_file ? "file" : "pipe",
                               "-i",
                               is_file ? "file:/dev/stdin" : "pipe:0",
                               "-map",
                               "0:v:0",
                               "-frames:v",
                               decoder->refusal ? "1" : ALL_FRAMES,
                               "-vsync",
                               "passthrough",
                               "-vf",
                               formats,
                               "-c:v",
                               as_images ? "pam" : "wrapped_avframe",
                               "-f",
                               as_images ? "image2pipe" : "yuv4mpegpipe",
                               "-flush_packets",
                               "1",
                               "pipe:1",
                               NULL};
    const int streams[] = {input, output, decoder->log_fd};
    posix_spawn_file_actions_t actions;
    int failed = posix_spawn_file_actions_init(&actions);

    if (failed)
        return failed;
    for (int fd = 0; fd <= 2 && !failed; fd++)
        failed = posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    if (!failed)
        failed = posix_spawnp(&decoder->pid, "ffmpeg", &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failed;
}

static bool start(struct decoder *decoder, struct source *decoded, bool as_images,
                  struct problem *problem)
{
    const char *name = decoder->coded.name;
    int output[2] = {-1, -1};
    int input[2] = {-1, -1};

    close_fd(&decoder->log_fd);
    decoder->log_fd = memfd_create("ffmpeg-log", MFD_CLOEXEC);

    int failed = decoder->log_fd < 0 || pipe2(output, O_CLOEXEC) < 0 ||
                         (!decoder->coded.is_file && pipe2(input, O_CLOEXEC) < 0)
                     ? errno
                     : spawn(decoder, decoder->coded.is_file ? decoder->coded.fd : input[0],
                             output[1], as_images);
    decoder->pid = failed ? 0 : decoder->pid;
    close_fd(&output[1]);
    close_fd(&input[0]);
    decoder->input_fd = input[1];
    if (!failed && !decoder->coded.is_file) {
        failed = pthread_create(&decoder->copier, NULL, copy_to_ffmpeg, decoder);
        decoder->has_copier = !failed;
    }
    if (!failed)
        return source_adopt(decoded, name, output[0], problem);
    close_fd(&output[0]);
    if (failed == ENOENT && decoder->refusal)
        return fail(problem, "%s; ffmpeg would be tried instead, but it is not installed",
                    decoder->refusal);
    if (failed == ENOENT)
        return fail(
            problem,
            "%s is not y4m, PGM, PPM or .npy, and the pipeline cannot take it as plain bytes: "
            "install ffmpeg to decode it, or " RAW_HINT,
            name);
    return fail(problem, "cannot start ffmpeg for %s: %s", name, strerror(failed));
}

/* Waits for ffmpeg to exit. Returns false, with its first message, if it failed or printed
 * anything. */
static bool wait_for_exit(struct decoder *decoder, char message[256])
{
    int status = 0;

    while (decoder->pid > 0 && waitpid(decoder->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    decoder->pid = 0;

    char text[256] = "";
    const ssize_t length = pread(decoder->log_fd, text, sizeof text - 1, 0);
    /* The message may start with the ffmpeg component that printed it, and with ffmpeg's name for
     * the file. Both are dropped. */
    const char *rest = text[0] == '[' && strstr(text, "] ") ? strstr(text, "] ") + 2 : text;

    if ((strncmp(rest, "file:/dev/stdin: ", 17) == 0 || strncmp(rest, "pipe:0: ", 8) == 0))
        rest = strchr(rest, ' ') + 1;
    (void)snprintf(message, 256, "%.*s", (int)strcspn(rest, "\r\n"), length > 0 ? rest : "");
    if (status && length <= 0)
        (void)snprintf(message, 256, "it ended with no reason given");
    return status == 0 && length <= 0;
}

static bool refuse_too(const struct decoder *decoder, const char *message, struct problem *problem)
{
    return fail(problem, "%s; ffmpeg cannot decode it either: %s", decoder->refusal, message);
}

bool decoder_open(struct decoder *decoder, struct source *source, bool *as_images,
                  const char *refusal, struct problem *problem)
{
    char message[256];

    *decoder = (struct decoder){
        .in_use = true, .refusal = refusal, .coded = *source, .log_fd = -1, .input_fd = -1};
    *source = (struct source){.name = source->name, .fd = -1};
    for (;; *as_images = true) {
        bool has_output = false;

        source_close(source);
        if (!start(decoder, source, *as_images, problem) ||
            !source_starts_with(source, *as_images ? "P" : "Y", &has_output, problem))
            return false;
        if (has_output)
            return true;
        source_close(source);

        const bool succeeded = wait_for_exit(decoder, message);
        if (refusal)
            return refuse_too(decoder, succeeded ? "it finds no frame" : message, problem);
        if (*as_images || !decoder->coded.is_file)
            return fail(
                problem,
                "ffmpeg cannot decode %s: %s. It is not taken as plain bytes here; " RAW_HINT,
                source->name, succeeded ? "it finds no frame" : message);
    }
}

bool decoder_finish(struct decoder *decoder, struct problem *problem)
{
    char message[256];

    if (!decoder->pid || wait_for_exit(decoder, message))
        return true;
    return decoder->refusal
               ? refuse_too(decoder, message, problem)
               : fail(problem, "ffmpeg cannot decode all of %s: %s", decoder->coded.name, message);
}

void decoder_close(struct decoder *decoder)
{
    char message[256];

    if (!decoder->in_use)
        return;
    if (decoder->pid > 0 && kill(decoder->pid, SIGKILL) == 0)
        (void)wait_for_exit(decoder, message);
    /* The thread may be blocked on a source that has stalled, so it is cancelled. */
    if (decoder->has_copier) {
        pthread_cancel(decoder->copier);
        pthread_join(decoder->copier, NULL);
    }
    close_fd(&decoder->input_fd);
    close_fd(&decoder->log_fd);
    source_close(&decoder->coded);
    decoder->in_use = false;
}
