#ifndef TESTS_BENCH_OPENCV_H
#define TESTS_BENCH_OPENCV_H

#include "tests/bench/crowd.h"

/* Runs motion_opencv.py, with the tests' Python or else the first on the path. */
bool opencv_measure_motion(bool quick, struct rate *rate);

#endif
