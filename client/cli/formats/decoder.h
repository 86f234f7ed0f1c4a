/* ffmpeg, as a source of y4m or of PAM images. It is given the open file and never its name, so no
 * name can be taken for an option, a pattern or a URL. */
#ifndef CLIENT_CLI_FORMATS_DECODER_H
#define CLIENT_CLI_FORMATS_DECODER_H

#include "client/cli/errors.h"
#include "client/cli/formats/source.h"

#include <pthread.h>
#include <sys/types.h>

struct decoder {
    bool in_use;
    struct source coded;
    pid_t pid;
    int log_fd;
    int feed_fd; /* a thread copies a pipe to it, starting with what has been read already */
    bool is_fed;
    pthread_t feeder;
};

/* Takes `source`, and leaves the decoded stream in its place: PAM if `as_images` is set, which it
 * is also for a video that is not YUV. Call decoder_close whether or not this succeeds. */
bool decoder_open(struct decoder *decoder, struct source *source, bool *as_images,
                  struct problem *problem);

/* At the end of the decoded stream. Fails if ffmpeg failed, or found damage. */
bool decoder_finish(struct decoder *decoder, struct problem *problem);

/* Takes a zeroed one. */
void decoder_close(struct decoder *decoder);

#endif
