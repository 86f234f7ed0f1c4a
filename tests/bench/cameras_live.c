#include "tests/bench/cameras_live.h"

#include "proto/util/clock.h"
#include "tests/support/random.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CAMERAS_MAX 64U
#define LIVE_FRAMES 475U
#define FRAME_NS (40 * NS_PER_MS)

/* The others are sound. */
enum {
    GARBAGE_CAMERA,
    KILLED_CAMERA,
    FIRST_SOUND_CAMERA
};

/* Times are in frames. */
struct schedule {
    unsigned cameras;
    unsigned timed_from; /* By now the decoders are made, and the model has seen its batches. */
    unsigned client_dies;
    unsigned worker_dies;
    unsigned end;
    uint64_t start_ns;
};

typedef float camera_times[LIVE_FRAMES];

static void sleep_until(uint64_t ns)
{
    const struct timespec time = clock_timespec(ns);

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}

/* It keeps the start of each packet, so that its garbage reaches the decoder. Any answer will do.
 */
static bool send_garbage(struct camera_client *camera, uint64_t *seed)
{
    struct cubatch_packet packet = camera->load->clip.packets[camera->sent++ % CAMERA_FRAMES];
    const uint64_t kept = random_below(seed, (uint32_t)packet.size);
    const struct cubatch_frame *frame = NULL;
    uint8_t *bytes = malloc(packet.size);

    if (!bytes)
        return false;
    packet.data = memcpy(bytes, packet.data, kept);
    random_fill(seed, bytes + kept, packet.size - kept);

    int status = cubatch_video_send(camera->video, &packet);
    free(bytes);
    while (!status && !(status = cubatch_video_receive(camera->video, &frame, -1)) && frame)
        continue;
    return !status || load_failed("the camera that sends garbage", cubatch_last_error());
}

static bool run_camera(const struct camera_load *load, const struct schedule *schedule,
                       unsigned index, float *times_ms)
{
    struct camera_client camera;
    uint64_t seed = 1;
    bool works = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && camera_connect(&camera, load);

    for (unsigned frame = 0; frame < schedule->end && works; frame++) {
        const uint64_t due_ns =
            schedule->start_ns + frame * FRAME_NS + index * FRAME_NS / schedule->cameras;

        sleep_until(due_ns);
        works = index == GARBAGE_CAMERA ? send_garbage(&camera, &seed) : camera_play_one(&camera);
        times_ms[frame] = (float)(clock_now_ns() - due_ns) / NS_PER_MS;
    }
    return works;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* The last frames before the kill may have been in flight at it, so they are not timed. */
static struct live_outcome summarise(const struct schedule *schedule, camera_times *times)
{
    static float steady[CAMERAS_MAX * LIVE_FRAMES];
    size_t count = 0;
    double stall_ms = 0;

    for (unsigned camera = FIRST_SOUND_CAMERA; camera < schedule->cameras; camera++) {
        for (unsigned frame = schedule->timed_from; frame < schedule->end; frame++) {
            if (frame + 2 < schedule->worker_dies)
                steady[count++] = times[camera][frame];
            else
                stall_ms = fmax(stall_ms, times[camera][frame]);
        }
    }
    qsort(steady, count, sizeof *steady, compare_floats);
    return (struct live_outcome){steady[count / 2], steady[count * 99 / 100], stall_ms};
}

static bool disturb(const struct test_daemon *daemon, const struct schedule *schedule, pid_t doomed)
{
    sleep_until(schedule->start_ns + schedule->client_dies * FRAME_NS);
    if (kill(doomed, SIGKILL) < 0)
        return false;

    const pid_t worker = (pid_t)test_daemon_number(daemon, "worker", "pid");
    sleep_until(schedule->start_ns + schedule->worker_dies * FRAME_NS);
    return worker > 0 && kill(worker, SIGKILL) == 0;
}

bool cameras_run_live(const struct test_daemon *daemon, const struct camera_load *load,
                      struct live_outcome *outcome)
{
    struct schedule schedule = load->quick
                                   ? (struct schedule){4, 2, 5, 12, 20, 0}
                                   : (struct schedule){CAMERAS_MAX, 300, 350, 425, LIVE_FRAMES, 0};
    camera_times *times = mmap(NULL, CAMERAS_MAX * sizeof *times, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t cameras[CAMERAS_MAX] = {0};
    unsigned started = 0;

    if (times == MAP_FAILED || fflush(NULL) != 0)
        return false;
    schedule.start_ns = clock_now_ns();
    for (; started < schedule.cameras && (cameras[started] = fork()) >= 0; started++)
        if (cameras[started] == 0)
            _exit(run_camera(load, &schedule, started, times[started]) ? EXIT_SUCCESS
                                                                       : EXIT_FAILURE);

    bool works = started == schedule.cameras && disturb(daemon, &schedule, cameras[KILLED_CAMERA]);
    for (unsigned i = 0; i < started; i++) {
        int status = -1;

        works &= waitpid(cameras[i], &status, 0) == cameras[i] &&
                 (i == KILLED_CAMERA ? WIFSIGNALED(status) : status == 0);
    }
    *outcome = summarise(&schedule, times);
    works &= munmap(times, CAMERAS_MAX * sizeof *times) == 0 &&
             test_daemon_number(daemon, "worker", "restarts") == 1;
    return works || load_failed("the live cameras",
                                "one failed, or the worker was not replaced exactly once");
}
