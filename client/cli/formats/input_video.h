/* The inputs that FFmpeg reads: videos in any container, and images that the daemon declines. */
#ifndef CLIENT_CLI_FORMATS_INPUT_VIDEO_H
#define CLIENT_CLI_FORMATS_INPUT_VIDEO_H

#include "client/cli/formats/input.h"

/* Opens the container. The input's kind becomes INPUT_PACKETS if the daemon may have its codec, and
 * otherwise INPUT_DECODED. With `as_images`, it is always decoded here, to gray or RGB. */
bool input_begin_video(struct input *input, bool as_images, struct problem *problem);

/* Each decodes here what the daemon has declined. `problem` has the daemon's reason. */
bool input_decode_photo(struct input *input, struct problem *problem);
bool input_decode_packets(struct input *input, struct problem *problem);

/* For INPUT_PACKETS, this adds the next packet to the input's log. If the video is cut off, it adds
 * the packet that marks the end, and fails. */
bool input_read_packet(struct input *input, struct problem *problem);

/* For INPUT_DECODED, this reads the next frame. If that differs from the last in size or format,
 * `got` is false, and input_change_shape then returns true. The next read gives that frame. */
bool input_read_decoded(struct input *input, void *data, bool *got, struct problem *problem);
bool input_change_shape(struct input *input);

/* Describes a video in which nothing decodes, and returns false. `reason` may be NULL. */
bool input_fail_without_frames(const struct input *input, const char *reason,
                               struct problem *problem);

void input_close_video(struct input *input);

#endif
