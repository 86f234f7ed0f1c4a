/* Plays the clips of tests/video/with_clips.sh through a daemon, and keeps what each frame gave. */
#ifndef TESTS_SUPPORT_PLAYBACK_H
#define TESTS_SUPPORT_PLAYBACK_H

#include "tests/support/clip.h"

#define PLAYED_MAX 512U

/* In cubatchd-fragile, a packet with this text in it crashes the decoder. */
#define FATAL_PACKET "This packet crashes the decoder."

struct played_frame {
    int64_t time;
    uint32_t flags;
    int status;
    struct cubatch_shape picture;
    uint64_t checksum; /* of all its results */
};

struct playback {
    cubatch_pipeline *pipeline;
    cubatch_video *video;
    size_t count;
    struct played_frame frames[PLAYED_MAX];
    char message[256]; /* of the last frame that failed */
};

/* Any failure in these fails the test. */
struct clip test_clip(const char *name);

/* ffmpeg's frames of that clip, to be freed. */
uint8_t *test_clip_frames(const char *name, size_t *size);

struct playback *playback_open(cubatch *gpu, const char *pipeline);
void playback_close(struct playback *playback);

/* It takes frames only while the video is full. A NULL packet waits for all frames. */
void playback_send(struct playback *playback, const struct cubatch_packet *packet);

/* Waits for the frames of the packets so far, without draining the decoder. */
void playback_wait(struct playback *playback);

/* Opens a playback, and sends and drains a whole clip. */
struct playback *play(cubatch *gpu, const char *pipeline, const struct clip *clip);

/* These frames of the one have the times, flags and results of those of the other. */
void assert_same_frames(const struct played_frame *frames, const struct played_frame *expected,
                        size_t count);

uint64_t checksum_add(uint64_t checksum, const void *bytes, uint64_t size);

#endif
