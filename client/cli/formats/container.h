/* Opens a container with libavformat, from an open source or from a URL. libavformat never gets a
 * file's name, and a container's contents cannot make it open another file or address. */
#ifndef CLIENT_CLI_FORMATS_CONTAINER_H
#define CLIENT_CLI_FORMATS_CONTAINER_H

#include "client/cli/formats/ffmpeg.h"
#include "client/cli/formats/source.h"

struct container {
    AVFormatContext *format;
    AVIOContext *io; /* This is NULL if the demuxer makes its own connections, as RTSP's does. */
    struct source *source;
    uint64_t deadline_ns; /* A wait for the network ends at this time. */
    bool is_closing;
    /* The source has failed, or its stall has. This is then the real cause of any other error. */
    bool has_failed;
    struct problem failure;
    struct ffmpeg_log log;
};

/* The struct and the source must stay where they are. Call container_close whether or not this
 * succeeds. A problem from this module gives only the reason, without the input's name. */
bool container_open(struct container *container, struct source *source, struct problem *problem);
void container_close(struct container *container);

/* Gives a URL its whole time-out again. */
void container_extend_deadline(struct container *container);

/* Returns whether reading has failed or timed out, which libavformat may take for the end. */
bool container_is_interrupted(struct container *container);

/* Describes why a call has returned the error `code`, and returns false. */
bool container_fail(struct container *container, int code, struct problem *problem);

#endif
