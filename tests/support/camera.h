/* A made-up camera, with the motion record that each of its frames should give. */
#ifndef TESTS_SUPPORT_CAMERA_H
#define TESTS_SUPPORT_CAMERA_H

#include "tests/support/reference.h"

#define MOTION_PIPELINE                                                                            \
    "convert=gray,resize=480x270:area,blur=5,background=0.05,threshold=25,dilate=3,bbox"
/* The film is played again and again, each time from CUBATCH_FIRST_FRAME. */
#define CAMERA_FRAMES 6U

struct camera {
    cubatch *gpu;
    struct cubatch_job jobs[CAMERA_FRAMES];
    struct cubatch_bbox expected[CAMERA_FRAMES];
    uint64_t submitted;
    uint64_t checked;
};

/* These return false, having said why, if a call fails or a record is wrong or out of order. */
bool camera_open(struct camera *camera, const char *socket, const struct shape *frame,
                 uint64_t seed);

/* Keeps `depth` frames in flight, and checks the next. */
bool camera_step(struct camera *camera, unsigned depth);

#endif
