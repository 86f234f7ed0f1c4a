/* A build without FFmpeg's headers has this in place of the demuxer and the decoder. No demuxer
 * ever opens, so the other calls have nothing to do. */
#include "client/cli/formats/decoder.h"

static bool refuse(struct problem *problem)
{
    return fail(problem, "this cubatch was built without FFmpeg: install libavformat-dev, "
                         "libavcodec-dev and libswscale-dev, and build it again");
}

bool demuxer_open(struct demuxer **demuxer, struct source *source, struct video_info *info,
                  struct problem *problem)
{
    *demuxer = NULL;
    *info = (struct video_info){0};
    source->is_hopeless = true;
    return refuse(problem);
}

void demuxer_close(struct demuxer *demuxer)
{
    (void)demuxer;
}

bool demuxer_read(struct demuxer *demuxer, struct packet *packet, struct problem *problem)
{
    (void)demuxer;
    *packet = (struct packet){.kind = PACKET_END};
    return refuse(problem);
}

void packet_clear(struct packet *packet)
{
    (void)packet;
}

bool decoder_open(struct decoder **decoder, const struct decoder_input *input,
                  struct problem *problem)
{
    (void)input;
    *decoder = NULL;
    return refuse(problem);
}

bool decoder_next(struct decoder *decoder, struct decoded_frame *frame, bool *got,
                  struct problem *problem)
{
    (void)decoder, (void)frame;
    *got = false;
    return refuse(problem);
}

// NOLINTNEXTLINE(readability-non-const-parameter): The real decoder writes there.
void decoder_write(const struct decoder *decoder, uint8_t *data)
{
    (void)decoder, (void)data;
}

const char *decoder_complaint(const struct decoder *decoder)
{
    (void)decoder;
    return NULL;
}

void decoder_close(struct decoder *decoder)
{
    (void)decoder;
}
