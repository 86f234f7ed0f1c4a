/* Videos while workers are killed, decoders crash and memory is short. */
#include "kernels/engines/video/packet_log.h"
#include "tests/support/playback.h"
#include "tests/support/random.h"
#include "tests/support/stage.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#define MOTION ",convert=gray,background=0.1[still];convert=gray,diff,stats[moved]"
#define GATED ",convert=gray,diff,threshold=60,bbox[moved];when=moved,convert=rgb,encode=jpeg[file]"

static void kill_worker(void)
{
    const int restarts = stage_restarts();

    assert_int_equal(kill(stage_worker(), SIGKILL), 0);
    assert_status_becomes(&stage, "worker", "restarts", restarts + 1);
}

/* Leaves the parameter sets only in the first packet, as some cameras do. */
static void drop_later_headers(struct clip *clip)
{
    for (size_t i = 1; i < clip->count; i++) {
        struct cubatch_packet *packet = &clip->packets[i];
        const uint8_t *slice = memmem(packet->data, packet->size, "\0\0\1\x65", 4);

        if (slice) {
            packet->size -= (uint64_t)(slice - (const uint8_t *)packet->data);
            memmove((void *)packet->data, slice, packet->size);
        }
    }
}

static atomic_bool is_killing;

static void *kill_at_random(void *count)
{
    uint64_t seed = 5;

    for (unsigned i = 0; i < *(const unsigned *)count; i++) {
        const double decoded = test_daemon_number(&stage, "jobs", "completed");

        /* Every other worker is killed at once, perhaps while it decodes the kept packets again. */
        while (i % 2 == 0 && test_daemon_number(&stage, "jobs", "completed") < decoded + 30)
            sleep_ms(1);
        sleep_ms(random_below(&seed, 30));
        kill_worker();
    }
    is_killing = false;
    return NULL;
}

/* All of the videos share one connection. The last changes its size and its configuration. */
TEST(killing_the_worker_changes_no_frame)
{
    static const char *const names[][2] = {
        {"h264.mp4", "decode=h264" MOTION},  {"live.h264", "decode=h264" MOTION},
        {"hevc.mp4", "decode=hevc" MOTION},  {"vp9.webm", "decode=vp9" MOTION},
        {"mpeg2.ts", "decode=mpeg2" MOTION}, {"mpeg4.mp4", "decode=mpeg4" MOTION},
        {"wide.h264", "decode=h264" GATED}};
    struct clip clips[COUNT(names)];
    struct playback *expected[COUNT(names)];
    unsigned kills = stage_is_fragile() ? 24 : 4;
    pthread_t killer;

    stage_start(NULL);

    cubatch *gpu = connect_to(&stage);
    for (size_t v = 0; v < COUNT(names); v++) {
        clips[v] = test_clip(names[v][0]);
        if (v + 1 == COUNT(names)) {
            test_clip_append(&clips[v], "h264_422.mkv");
            test_clip_append(&clips[v], "h264_rgb.mkv");
        }
        expected[v] = play(gpu, names[v][1], &clips[v]);
    }
    assert_int_equal(expected[COUNT(names) - 1]->count, 3 * 14);
    drop_later_headers(&clips[1]);
    is_killing = true;
    assert_int_equal(pthread_create(&killer, NULL, kill_at_random, &kills), 0);
    while (is_killing) {
        struct playback *played[COUNT(names)];

        for (size_t v = 0; v < COUNT(names); v++)
            played[v] = playback_open(gpu, names[v][1]);
        for (size_t i = 0; i < 52; i++)
            for (size_t v = 0; v < COUNT(names); v++)
                playback_send(played[v], i < clips[v].count ? &clips[v].packets[i] : NULL);
        for (size_t v = 0; v < COUNT(names); v++) {
            assert_int_equal(played[v]->count, expected[v]->count);
            assert_same_frames(played[v]->frames, expected[v]->frames, expected[v]->count);
            playback_close(played[v]);
        }
    }
    assert_int_equal(pthread_join(killer, NULL), 0);
    for (size_t v = 0; v < COUNT(names); v++) {
        playback_close(expected[v]);
        clip_free(&clips[v]);
    }
    cubatch_close(gpu);
}

TEST(a_packet_that_crashes_the_decoder_costs_only_its_own_frames)
{
    if (!stage_is_fragile())
        skip_because("only the CPU backend can imitate this fault");
    stage_start(NULL);

    cubatch *gpu = connect_to(&stage);
    struct clip clip = test_clip("live.h264");
    struct playback *whole = play(gpu, "decode=h264,stats", &clip);
    struct playback *crashing = playback_open(gpu, "decode=h264,stats");
    struct playback *other = playback_open(gpu, "decode=h264,stats");
    const struct cubatch_packet fatal = {.data = FATAL_PACKET, .size = sizeof FATAL_PACKET};

    drop_later_headers(&clip);
    for (size_t i = 0; i <= clip.count; i++) {
        const struct cubatch_packet *packet = i < clip.count ? &clip.packets[i] : NULL;

        if (i == 17)
            playback_wait(crashing);
        playback_send(crashing, i == 17 ? &fatal : packet);
        playback_send(other, packet);
    }
    assert_int_equal(stage_restarts(), 1);
    assert_same_frames(other->frames, whole->frames, 50);
    assert_int_equal(crashing->count, 17 + 1 + 26);
    assert_same_frames(crashing->frames, whole->frames, 17);
    assert_int_equal(crashing->frames[17].status, CUBATCH_BAD_DATA);
    assert_contains(crashing->message, "crashed the decoder");
    assert_same_frames(crashing->frames + 18, whole->frames + 24, 26);
    playback_close(other);
    playback_close(crashing);
    playback_close(whole);
    clip_free(&clip);
    cubatch_close(gpu);
}

TEST(a_restart_after_a_damaged_keyframe_changes_no_frame)
{
    stage_start("--video-decoder cpu");

    cubatch *gpu = connect_to(&stage);
    struct clip clip = test_clip("live.h264");

    clip.packets[12].size /= 2;

    struct playback *expected = play(gpu, "decode=h264,stats", &clip);
    struct playback *playback = playback_open(gpu, "decode=h264,stats");
    for (size_t i = 0; i < 16; i++) {
        playback_send(playback, &clip.packets[i]);
        playback_wait(playback);
    }
    kill_worker();
    playback_finish(playback, &clip, 16);
    assert_true(expected->frames[16].flags & CUBATCH_DAMAGED_FRAME);
    assert_int_equal(playback->count, expected->count);
    assert_same_frames(playback->frames, expected->frames, expected->count);
    playback_close(playback);
    playback_close(expected);
    clip_free(&clip);
    cubatch_close(gpu);
}

/* Zeros after a packet's data are padding. */
TEST(a_restart_is_reported_if_the_log_has_dropped_the_keyframe)
{
    stage_start(NULL);

    cubatch *gpu = connect_to(&stage);
    struct clip clip = test_clip("live.h264");
    struct playback *whole = play(gpu, "decode=h264,stats", &clip);
    struct playback *padded = playback_open(gpu, "decode=h264,stats");
    uint8_t *bytes = required(calloc(1, LOG_DATA_BYTES / 4));

    for (size_t i = 0; i < 7; i++) {
        struct cubatch_packet packet = clip.packets[i];

        if (i >= 1 && i <= 4) {
            packet.data = memcpy(bytes, packet.data, packet.size);
            packet.size = LOG_DATA_BYTES / 4;
        }
        playback_send(padded, &packet);
        memset(bytes, 0, clip.packets[i].size);
    }
    playback_wait(padded);
    kill_worker();
    playback_finish(padded, &clip, 7);
    assert_int_equal(padded->count, 7 + 1 + 38);
    assert_same_frames(padded->frames, whole->frames, 7);
    assert_int_equal(padded->frames[7].status, CUBATCH_BAD_DATA);
    assert_contains(padded->message, "send a keyframe at least every");
    assert_same_frames(padded->frames + 8, whole->frames + 12, 38);
    free(bytes);
    playback_close(padded);
    playback_close(whole);
    clip_free(&clip);
    cubatch_close(gpu);
}

TEST(a_damaged_size_that_is_past_the_budget_costs_one_frame)
{
    stage_start("--device-memory 48M --video-decoder cpu");

    cubatch *gpu = connect_to(&stage);
    struct clip clip = test_clip("mjpeg.avi");
    struct playback *whole = play(gpu, "decode=mjpeg,stats", &clip);
    struct cubatch_packet *packet = &clip.packets[clip.count - 9];
    /* libavcodec rejects a packet that is too short for its picture. */
    uint8_t *padded = memcpy(required(calloc(1, 64 * KIB)), packet->data, packet->size);
    uint8_t *header = required(memmem(padded, packet->size, "\xff\xc0\0\x11", 4));

    free((void *)packet->data);
    packet->data = padded;
    packet->size = 64 * KIB;
    header[5] = header[7] = 12; /* the high bytes of the height and the width */

    struct playback *damaged = playback_open(gpu, "decode=mjpeg,stats");
    for (size_t i = 0; i < clip.count; i++) {
        playback_send(damaged, &clip.packets[i]);
        playback_wait(damaged);
    }
    assert_int_equal(damaged->count, 14);
    assert_int_equal(damaged->frames[5].status, CUBATCH_NO_MEMORY);
    assert_same_frames(damaged->frames + 6, whole->frames + 6, 8);
    playback_close(damaged);
    playback_close(whole);
    clip_free(&clip);
    cubatch_close(gpu);
}

/* Starts videos until one is refused, and then closes another to make room for it. */
static void check_refusal(const char *options, int status, const char *cause)
{
    struct playback *played[16] = {0};
    size_t last = 0;

    stage_start(options);

    cubatch *gpu = connect_to(&stage);
    struct clip clip = test_clip("live.h264");
    for (;; last++) {
        assert_true(last < COUNT(played));
        played[last] = playback_open(gpu, "decode=h264,stats");
        playback_send(played[last], clip.packets);
        playback_wait(played[last]);
        if (played[last]->frames[0].status)
            break;
    }
    assert_true(last >= 2);
    assert_int_equal(played[last]->frames[0].status, status);
    assert_contains(played[last]->message, "the decoder of 192x160 frames needs");
    assert_contains(played[last]->message, cause);
    assert_in_range(test_daemon_number(&stage, "video", "bytes"), 1, 36 * MIB);

    const double held = test_daemon_number(&stage, "video", "bytes");
    playback_close(played[0]);
    assert_status_becomes(&stage, "video", "bytes", held - held / (double)last);
    for (size_t v = 1; v <= last; v++)
        for (size_t i = 1; i <= clip.count; i++)
            playback_send(played[v], i < clip.count ? &clip.packets[i] : NULL);

    const struct playback *whole = required(played[1]);
    assert_int_equal(whole->count, 50);
    assert_int_equal(played[last]->count, 1 + 38);
    assert_same_frames(played[last]->frames + 1, whole->frames + 12, 38);
    for (size_t v = 1; v <= last; v++)
        playback_close(played[v]);
    clip_free(&clip);
    cubatch_close(gpu);
}

TEST(a_decoder_past_the_budget_is_refused_and_harms_no_other)
{
    check_refusal("--device-memory 48M --memory-wait-ms 100", CUBATCH_NO_MEMORY,
                  "the budget of 50331648");
}

TEST(a_decoder_past_the_quota_is_refused_and_harms_no_other)
{
    check_refusal("--user-device-memory 48M --memory-wait-ms 100", CUBATCH_QUOTA,
                  "quota of 50331648");
}

TEST(the_operator_limits_codecs_and_sizes_and_can_choose_software)
{
    stage_start("--video-codecs h264,vp9 --image-pixels 40000 --video-decoder cpu");

    cubatch *gpu = connect_to(&stage);
    cubatch_pipeline *pipeline = NULL;
    struct clip clips[] = {test_clip("live.h264"), test_clip("wide.h264")};
    struct playback *small = play(gpu, "decode=h264,stats", &clips[0]);
    struct playback *large = play(gpu, "decode=h264,stats", &clips[1]);

    assert_fails(cubatch_pipeline_open(gpu, "decode=hevc,stats", &pipeline), CUBATCH_DENIED,
                 "--video-codecs");
    assert_int_equal(small->count, 50);
    assert_int_equal(test_daemon_number(&stage, "video", "decoded_cpu"), 50);
    assert_int_equal(large->frames[0].status, CUBATCH_LIMIT);
    assert_contains(large->message, "400x146");
    playback_close(small);
    playback_close(large);
    clip_free(&clips[0]);
    clip_free(&clips[1]);
    cubatch_close(gpu);
}

STAGE_MAIN(ON_STAGE(killing_the_worker_changes_no_frame),
           ON_STAGE(a_packet_that_crashes_the_decoder_costs_only_its_own_frames),
           ON_STAGE(a_restart_after_a_damaged_keyframe_changes_no_frame),
           ON_STAGE(a_restart_is_reported_if_the_log_has_dropped_the_keyframe),
           ON_STAGE(a_damaged_size_that_is_past_the_budget_costs_one_frame),
           ON_STAGE(a_decoder_past_the_budget_is_refused_and_harms_no_other),
           ON_STAGE(a_decoder_past_the_quota_is_refused_and_harms_no_other),
           ON_STAGE(the_operator_limits_codecs_and_sizes_and_can_choose_software))
