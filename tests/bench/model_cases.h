/* What the cases of photos and of cameras share: their model, and comparing with peers. */
#ifndef TESTS_BENCH_MODEL_CASES_H
#define TESTS_BENCH_MODEL_CASES_H

#include "tests/bench/bench.h"
#include "tests/bench/photos.h"
#include "tests/bench/watcher.h"

/* The Python that makes the model and runs the peers, or NULL. */
const char *find_python(void);

/* Returns NULL if the case cannot run. */
const struct photos *photos_for(struct bench *bench);

/* The same two, for a case that needs only the photos' folder and files. */
const char *find_python_for_files(void);
const struct photos *photo_files_for(struct bench *bench);

/* The rate of the case jpeg_decoder, or 0 if that has not run. */
double jpeg_decoder_rate(void);

/* Returns 0 after a failure. */
double unless_failed(const struct bench *bench, double value);

/* Reports a ratio, unless cubatch's own figure is 0. */
void compare(struct bench *bench, const char *name, double own, double peer, struct target target);

/* Returns a connection that keeps the model loaded between crowds, or NULL with no daemon. */
cubatch *start_with_model(struct bench *bench, const char *more_options);
void stop_with_model(struct bench *bench, cubatch *keeper);

/* The second reports and returns how far the GPU's free memory fell. That is 0 without a GPU. */
void start_watching(struct bench *bench, struct watcher *watcher);
double stop_watching(struct bench *bench, struct watcher *watcher, const char *name);

#endif
