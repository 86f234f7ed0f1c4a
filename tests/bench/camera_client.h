/* One camera of the benchmark: it sends a clip round and round through cubatch, and checks each
 * frame. */
#ifndef TESTS_BENCH_CAMERA_CLIENT_H
#define TESTS_BENCH_CAMERA_CLIENT_H

#include "tests/bench/loads.h"
#include "tests/support/clip.h"

#define CAMERA_FRAMES 50U /* cameras_make.py has this too. */

struct camera_load {
    const char *socket;
    bool needs_hardware;
    bool quick;
    struct clip clip;
    double best_scores[CAMERA_FRAMES]; /* of each frame's best class, when the clip plays alone */
};

struct camera_client {
    const struct camera_load *load;
    cubatch *gpu;
    cubatch_video *video;
    uint64_t sent;
    uint64_t received;
};

/* All of these return false, having said why, if anything failed or was wrong. */
bool camera_connect(struct camera_client *camera, const struct camera_load *load);

/* Sends the next packet, and waits for its frame. */
bool camera_play_one(struct camera_client *camera);

/* Plays the clip alone, and fills in the load's scores. */
bool camera_learn_scores(struct camera_load *load);

/* Keeps as many packets in flight as the library takes. */
load_call load_camera;

#endif
