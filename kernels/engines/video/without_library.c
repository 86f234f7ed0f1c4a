/* In a build without libavcodec's headers, no pipeline with decode=CODEC opens. */
#include "kernels/engines/video/stream.h"

enum status video_check_build(struct error *error)
{
    return failure(error, STATUS_UNSUPPORTED,
                   "the daemon was built without support for video: install libavcodec-dev, and "
                   "build it again with CUBATCH_VIDEO_LIBRARIES=ON");
}

enum status video_library_find(const char **name, struct error *error)
{
    *name = NULL;
    return video_check_build(error);
}

struct video_stream *video_stream_create(const struct video_settings *settings)
{
    (void)settings;
    return NULL;
}

void video_stream_run(struct video_stream *stream, struct video_task *task)
{
    (void)stream;
    (void)video_check_build(&task->error);
}

void video_stream_destroy(struct video_stream *stream)
{
    (void)stream;
}
