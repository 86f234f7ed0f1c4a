/* Runs ffmpeg to decode a file to y4m video or to PAM images. ffmpeg is given the open file and
 * never its name, so it cannot mistake a name for an option, a pattern or a URL. */
#ifndef CLIENT_CLI_FORMATS_DECODER_H
#define CLIENT_CLI_FORMATS_DECODER_H

#include "client/cli/errors.h"
#include "client/cli/formats/source.h"

#include <pthread.h>
#include <sys/types.h>

struct decoder {
    bool in_use;
    const char *refusal;
    struct source coded;
    pid_t pid;
    int log_fd;
    /* If the input is a pipe, a thread copies it to this descriptor. The thread starts with the
     * bytes that have already been read. */
    int input_fd;
    bool has_copier;
    pthread_t copier;
};

/* Takes over `source`, and puts the decoded stream in its place. That stream is PAM if `as_images`
 * is set, and this function sets it for a video that is not YUV. Call decoder_close whether or not
 * this succeeds.
 *
 * `refusal` is NULL, or says why the daemon does not decode this image file. Then only the first
 * picture is decoded, and an error starts with that text. */
bool decoder_open(struct decoder *decoder, struct source *source, bool *as_images,
                  const char *refusal, struct problem *problem);

/* Call this at the end of the decoded stream. It fails if ffmpeg failed or found damage. */
bool decoder_finish(struct decoder *decoder, struct problem *problem);

/* This also accepts a decoder that is all zeros. */
void decoder_close(struct decoder *decoder);

#endif
