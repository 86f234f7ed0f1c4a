#include "tests/support/playback.h"

#include "tests/support/fixture.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static const char *path_of(char path[PATH_MAX], const char *name, const char *ending)
{
    (void)snprintf(path, PATH_MAX, "%s/%s%s", (const char *)required(getenv("CUBATCH_TEST_CLIPS")),
                   name, ending);
    return path;
}

struct clip test_clip(const char *name)
{
    char path[PATH_MAX];
    struct clip clip;

    assert_true(clip_read(&clip, path_of(path, name, "")));
    return clip;
}

uint8_t *test_clip_frames(const char *name, size_t *size)
{
    char path[PATH_MAX];
    FILE *file = required(fopen(path_of(path, name, ".raw"), "rbe"));
    struct stat facts;

    assert_int_equal(fstat(fileno(file), &facts), 0);
    *size = (size_t)facts.st_size;

    uint8_t *frames = required(malloc(*size));
    assert_int_equal(fread(frames, 1, *size, file), *size);
    assert_int_equal(fclose(file), 0);
    return frames;
}

struct playback *playback_open(cubatch *gpu, const char *pipeline)
{
    struct playback *playback = required(calloc(1, sizeof *playback));

    playback->pipeline = open_pipeline(gpu, pipeline);
    assert_ok(cubatch_video_open(playback->pipeline, &playback->video));
    return playback;
}

void playback_close(struct playback *playback)
{
    cubatch_video_close(playback->video);
    cubatch_pipeline_close(playback->pipeline);
    free(playback);
}

/* This is FNV-1a. */
uint64_t checksum_add(uint64_t checksum, const void *bytes, uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        checksum = (checksum ^ ((const uint8_t *)bytes)[i]) * UINT64_C(1099511628211);
    return checksum;
}

static bool receive(struct playback *playback, int timeout_ms)
{
    const struct cubatch_frame *frame = NULL;
    uint64_t checksum = 1;

    assert_ok(cubatch_video_receive(playback->video, &frame, timeout_ms));
    if (!frame)
        return false;
    for (uint32_t i = 0; i < frame->result_count; i++)
        checksum = checksum_add(checksum, frame->results[i], frame->layouts[i].size);
    if (frame->status)
        (void)snprintf(playback->message, sizeof playback->message, "%s", frame->message);
    assert_true(playback->count < PLAYED_MAX);
    playback->frames[playback->count++] =
        (struct played_frame){frame->time, frame->flags, frame->status, frame->picture, checksum};
    return true;
}

void playback_wait(struct playback *playback)
{
    while (receive(playback, -1))
        continue;
}

void playback_send(struct playback *playback, const struct cubatch_packet *packet)
{
    int status = CUBATCH_OK;

    while ((status = cubatch_video_send(playback->video, packet)) == CUBATCH_FULL)
        (void)receive(playback, -1);
    assert_ok(status);
    if (!packet)
        playback_wait(playback);
}

struct playback *play(cubatch *gpu, const char *pipeline, const struct clip *clip)
{
    struct playback *playback = playback_open(gpu, pipeline);

    for (size_t i = 0; i < clip->count; i++)
        playback_send(playback, &clip->packets[i]);
    playback_send(playback, NULL);
    return playback;
}

void assert_same_frames(const struct played_frame *frames, const struct played_frame *expected,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (frames[i].status || frames[i].time != expected[i].time ||
            frames[i].flags != expected[i].flags || frames[i].checksum != expected[i].checksum)
            fail_msg("frame %zu differs: its status is %d, its time %jd for %jd, and its flags %u "
                     "for %u",
                     i, frames[i].status, (intmax_t)frames[i].time, (intmax_t)expected[i].time,
                     frames[i].flags, expected[i].flags);
}
