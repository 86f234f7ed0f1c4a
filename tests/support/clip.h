/* A video file's packets, as libavformat reads them. */
#ifndef TESTS_SUPPORT_CLIP_H
#define TESTS_SUPPORT_CLIP_H

#include "cubatch.h"

#include <stdbool.h>

struct clip {
    struct cubatch_packet *packets; /* The configuration comes first, if the container has one. */
    size_t count;
};

/* Returns false, having said why, if the file cannot be read. */
bool clip_read(struct clip *clip, const char *path);
void clip_free(struct clip *clip);

#endif
