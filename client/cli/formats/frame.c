#include "client/cli/formats/frame.h"

#include <stddef.h>
#include <strings.h>

static const struct {
    const char *names[3];
    unsigned chroma_planes; /* Interleaved channels count as separate planes here. */
    unsigned shift_x;
    unsigned shift_y;
} formats[] = {
    [CUBATCH_GRAY] = {{"gray", "grey", "gray8"}, 0, 0, 0},
    [CUBATCH_RGB] = {{"rgb", "rgb24"}, 2, 0, 0},
    [CUBATCH_BGR] = {{"bgr", "bgr24"}, 2, 0, 0},
    [CUBATCH_NV12] = {{"nv12"}, 2, 1, 1},
    [CUBATCH_I420] = {{"i420", "yuv420p", "yuv"}, 2, 1, 1},
    [CUBATCH_I422] = {{"i422", "yuv422p"}, 2, 1, 0},
    [CUBATCH_I444] = {{"i444", "yuv444p"}, 2, 0, 0},
};

enum cubatch_format frame_format(const char *name)
{
    for (size_t format = 0; format < sizeof formats / sizeof formats[0]; format++)
        for (int i = 0; i < 3 && formats[format].names[i]; i++)
            if (strcasecmp(name, formats[format].names[i]) == 0)
                return (enum cubatch_format)format;
    return CUBATCH_BYTES;
}

uint64_t frame_bytes(const struct cubatch_job *job)
{
    const unsigned shift_x = formats[job->format].shift_x;
    const unsigned shift_y = formats[job->format].shift_y;
    const uint64_t chroma =
        (uint64_t)((job->width + shift_x) >> shift_x) * ((job->height + shift_y) >> shift_y);

    return (uint64_t)job->width * job->height + formats[job->format].chroma_planes * chroma;
}
