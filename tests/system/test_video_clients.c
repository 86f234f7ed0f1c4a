/* Videos that share a connection, and clients that fork, die or outlive the daemon. */
#include "tests/support/playback.h"
#include "tests/support/stage.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define H264 "decode=h264,stats"
#define MOTION "decode=h264,convert=gray,diff,stats"

struct player {
    pthread_t thread;
    cubatch *gpu;
    const struct clip *clip;
    struct playback *playback;
    uint64_t seed;
    bool has_right_jobs;
};

/* Its calls come in a random order, with ordinary jobs between them. */
static void *play_at_random(void *argument)
{
    struct player *player = argument;

    player->has_right_jobs = true;
    player->playback = playback_open(player->gpu, MOTION);
    for (size_t i = 0; i < player->clip->count; i++) {
        playback_send(player->playback, &player->clip->packets[i]);
        if (random_below(&player->seed, 8) == 0)
            playback_wait(player->playback);
        if (random_below(&player->seed, 16) == 0)
            player->has_right_jobs &= run_mixed_jobs(player->gpu, player->seed, 1);
    }
    playback_send(player->playback, NULL);
    return NULL;
}

TEST(threads_share_a_connection)
{
    struct clip clip = test_clip("h264.mp4");
    struct player players[6];

    stage_start(NULL);

    cubatch *gpu = connect_to(&stage);
    struct playback *whole = play(gpu, MOTION, &clip);
    for (unsigned i = 0; i < COUNT(players); i++) {
        players[i] = (struct player){.gpu = gpu, .clip = &clip, .seed = i + 1};
        assert_int_equal(pthread_create(&players[i].thread, NULL, play_at_random, &players[i]), 0);
    }
    for (unsigned i = 0; i < COUNT(players); i++) {
        assert_int_equal(pthread_join(players[i].thread, NULL), 0);
        assert_true(players[i].has_right_jobs);
        assert_int_equal(players[i].playback->count, 50);
        assert_same_frames(players[i].playback->frames, whole->frames, 50);
        playback_close(players[i].playback);
    }
    playback_close(whole);
    clip_free(&clip);
    cubatch_close(gpu);
}

/* Opens videos until one more would not fit, and sends that one its first packet. Returns its
 * index. Videos may have 36 MiB of the budget. */
static size_t fill_budget(cubatch *gpu, const struct clip *clip, struct playback *played[16])
{
    stage_worker();
    for (size_t last = 0;; last++) {
        const double held = test_daemon_number(&stage, "video", "bytes");

        assert_true(last < 16);
        played[last] = playback_open(gpu, H264);
        playback_send(played[last], clip->packets);
        if (last && held + held / (double)last > 36 * MIB)
            return last;
        playback_wait(played[last]);
    }
}

#define LONG_WAIT "--device-memory 48M --video-decoder cpu --memory-wait-ms 60000"

TEST(a_decoder_that_waits_for_memory_holds_up_nothing_on_its_connection)
{
    struct clip clip = test_clip("live.h264");
    struct playback *played[16];
    const struct cubatch_frame *frame = NULL;

    stage_start(LONG_WAIT);

    cubatch *gpu = connect_to(&stage);
    const size_t last = fill_budget(gpu, &clip, played);
    assert_true(last >= 2);
    assert_true(run_mixed_jobs(gpu, 1, 2));
    playback_finish(played[1], &clip, 1);
    assert_ok(cubatch_video_receive(played[last]->video, &frame, 0));
    assert_null(frame);
    playback_close(played[0]);
    playback_finish(played[last], &clip, 1);
    assert_int_equal(played[last]->count, 50);
    assert_same_frames(played[last]->frames, played[1]->frames, 50);
    for (size_t v = 1; v <= last; v++)
        playback_close(played[v]);
    clip_free(&clip);
    cubatch_close(gpu);
}

TEST(closing_does_not_wait_for_the_memory_that_a_decoder_lacks)
{
    struct clip clip = test_clip("live.h264");
    struct playback *played[16];

    stage_start(LONG_WAIT);

    cubatch *gpu = connect_to(&stage);
    const size_t last = fill_budget(gpu, &clip, played);
    assert_true(run_mixed_jobs(gpu, 1, 1));
    playback_close(played[last]);
    /* A refusal at the end of the wait would have failed the job. */
    assert_int_equal(test_daemon_number(&stage, "jobs", "failed"), 0);
    assert_status_becomes(&stage, "video", "streams", (double)last);
    for (size_t v = 0; v < last; v++)
        playback_close(played[v]);
    clip_free(&clip);
    cubatch_close(gpu);
}

/* The child dies with packets in flight, or with a decoder that waits for memory. */
static _Noreturn void die_playing(const struct clip *clip, size_t packets)
{
    static struct playback *played[16];
    cubatch *gpu = connect_to(&stage);

    if (packets)
        played[0] = playback_open(gpu, H264);
    else if (!fill_budget(gpu, clip, played) || !run_mixed_jobs(gpu, 1, 1))
        _exit(EXIT_FAILURE);
    for (size_t i = 0; i < packets; i++)
        playback_send(played[0], &clip->packets[i]);
    _exit(EXIT_SUCCESS);
}

TEST(a_client_that_dies_leaves_nothing)
{
    struct clip clip = test_clip("live.h264");

    stage_start(LONG_WAIT);

    cubatch *gpu = connect_to(&stage);
    playback_close(play(gpu, H264, &clip));
    cubatch_close(gpu);
    assert_status_becomes(&stage, NULL, "clients", 0);

    const int descriptors = count_descriptors(&stage);
    for (size_t packets = 0; packets < 16; packets = 4 * packets + 1) {
        const pid_t child = fork();

        if (child == 0)
            die_playing(&clip, packets);
        assert_true(child_succeeded(child));
        assert_status_becomes(&stage, "video", "streams", 0);
        assert_status_becomes(&stage, "video", "bytes", 0);
    }
    assert_status_becomes(&stage, "regions", "bytes", 0);
    assert_in_range(count_descriptors(&stage), 1, descriptors + 2);
    assert_int_equal(stage_restarts(), 0);
    clip_free(&clip);
}

TEST(a_forked_child_cannot_use_or_harm_a_video)
{
    struct clip clip = test_clip("live.h264");
    const struct cubatch_frame *frame = NULL;

    stage_start(NULL);

    cubatch *gpu = connect_to(&stage);
    struct playback *playback = playback_open(gpu, H264);
    for (size_t i = 0; i < 10; i++)
        playback_send(playback, &clip.packets[i]);

    const pid_t child = fork();
    if (child == 0) {
        const bool is_refused = cubatch_video_send(playback->video, clip.packets) &&
                                cubatch_video_receive(playback->video, &frame, -1);

        playback_close(playback);
        cubatch_close(gpu);
        _exit(!is_refused);
    }
    assert_true(child_succeeded(child));
    playback_finish(playback, &clip, 10);
    assert_int_equal(playback->count, 50);
    playback_close(playback);
    clip_free(&clip);
    cubatch_close(gpu);
}

TEST(the_daemon_stops_cleanly_while_videos_run_and_wait)
{
    struct clip clip = test_clip("live.h264");
    struct playback *played[16];
    const struct cubatch_frame *frame = NULL;

    stage_start(LONG_WAIT " --drain-ms 100");

    cubatch *gpu = connect_to(&stage);
    const size_t last = fill_budget(gpu, &clip, played);
    for (size_t i = 1; i < 10; i++)
        playback_send(played[0], &clip.packets[i]);
    assert_true(test_daemon_stop(&stage, SIGTERM));
    stage.pid = 0;
    assert_int_equal(cubatch_video_receive(played[last]->video, &frame, -1), CUBATCH_DISCONNECTED);
    for (size_t v = 0; v <= last; v++)
        playback_close(played[v]);
    clip_free(&clip);
    cubatch_close(gpu);
}

STAGE_MAIN(ON_STAGE(threads_share_a_connection),
           ON_STAGE(a_decoder_that_waits_for_memory_holds_up_nothing_on_its_connection),
           ON_STAGE(closing_does_not_wait_for_the_memory_that_a_decoder_lacks),
           ON_STAGE(a_client_that_dies_leaves_nothing),
           ON_STAGE(a_forked_child_cannot_use_or_harm_a_video),
           ON_STAGE(the_daemon_stops_cleanly_while_videos_run_and_wait))
