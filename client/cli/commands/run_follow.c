#include "client/cli/commands/run_follow.h"

#include "client/cli/io.h"
#include "client/cli/stop.h"

#include <linux/magic.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define DELAY_MS_MIN 100U
#define DELAY_MS_MAX 5000U
#define RECHECK_MS 500

bool follow_is_named_pipe(const char *path)
{
    struct stat file;
    struct statfs system;

    /* A path such as /dev/fd/63 leads to a pipe that has no name. */
    return strcmp(path, "-") != 0 && stat(path, &file) == 0 && S_ISFIFO(file.st_mode) &&
           statfs(path, &system) == 0 && system.f_type != PIPEFS_MAGIC;
}

static bool is_replaced(const char *path, int fd)
{
    struct stat named;
    struct stat opened;

    return stat(path, &named) == 0 && fstat(fd, &opened) == 0 &&
           (named.st_dev != opened.st_dev || named.st_ino != opened.st_ino);
}

void follow_wait_for_writer(const char *path, int *fd)
{
    for (;;) {
        if (*fd < 0 && (*fd = source_open_descriptor(path)) < 0)
            return;

        struct pollfd watched[] = {{*fd, POLLIN, 0}, {stop_fd(), POLLIN, 0}};
        /* If the call fails, the first read does too, and reports that. */
        if (poll(watched, 2, RECHECK_MS) != 0)
            return;
        if (is_replaced(path, *fd)) {
            /* Nothing was written, so nothing can be lost. */
            (void)close(*fd);
            *fd = -1;
        }
    }
}

bool follow_may_retry(const struct stream *stream)
{
    if (stream->input_failed)
        return !stream->input.source.is_hopeless;
    return stream->status == CUBATCH_NO_MEMORY || stream->status == CUBATCH_QUOTA ||
           stream->status == CUBATCH_UNAVAILABLE || stream->status == CUBATCH_TIMEOUT;
}

bool follow_note_drop(struct follower *follower, struct stream *stream, const char *reason)
{
    const char *name = stream->task->inputs[0];
    const bool had_frames = stream->next_frame > stream->first_frame;

    /* A failure is reported once, by finish_output. */
    if (!flush_output())
        (void)stop_request();
    if (stop_is_requested())
        return false;
    reason = reason ? reason : "the stream has ended";
    if (had_frames || strcmp(reason, follower->reported.text) != 0)
        print_error("%s %s, reconnecting: %s", name, had_frames ? "has dropped" : "is down",
                    reason);
    problem_format(&follower->reported, "%s", reason);
    stream->first_frame = stream->next_frame;
    stream->is_down = true;
    stream->has_reported_damage = false;

    follower->delay_ms = had_frames || !follower->delay_ms
                             ? DELAY_MS_MIN
                             : (unsigned)min_u64(UINT64_C(2) * follower->delay_ms, DELAY_MS_MAX);
    /* A failure only makes the next try come sooner. */
    (void)poll(&(struct pollfd){stop_fd(), POLLIN, 0}, 1, (int)follower->delay_ms);
    return !stop_is_requested();
}
