/* Decodes in the command's own process, with libavcodec. This is for what the daemon does not
 * decode. A problem from this module gives only the reason, without the input's name. */
#ifndef CLIENT_CLI_FORMATS_DECODER_H
#define CLIENT_CLI_FORMATS_DECODER_H

#include "client/cli/formats/packet_log.h"

#include <cubatch.h>

struct decoder;

/* What the decoder reads. Each part must last as long as the decoder. */
struct decoder_input {
    struct demuxer *demuxer;
    const struct video_info *info;
    struct packet_log *log; /* The decoder starts at its cursor, and adds the demuxer's packets. */
    bool as_images;         /* Every frame becomes gray or RGB. */
    bool is_live;
};

struct decoded_frame {
    struct cubatch_job shape; /* This has the upright size, the format, matrix and range. */
    double time;
    bool is_damaged;
};

/* Call decoder_close whether or not this succeeds. */
bool decoder_open(struct decoder **decoder, const struct decoder_input *input,
                  struct problem *problem);

/* Decodes the next frame. `got` is false at the end. If the video is cut off, this fails after its
 * last frame. */
bool decoder_next(struct decoder *decoder, struct decoded_frame *frame, bool *got,
                  struct problem *problem);

/* Writes the pixels of that frame, without padding. */
void decoder_write(const struct decoder *decoder, uint8_t *data);

/* Returns libavcodec's first complaint about the data, or NULL if it has had none. */
const char *decoder_complaint(const struct decoder *decoder);

/* This also accepts NULL. */
void decoder_close(struct decoder *decoder);

#endif
