/* Reads a .npy file as an input, which is an image, a video, or plain data. */
#ifndef CLIENT_CLI_FORMATS_INPUT_ARRAY_H
#define CLIENT_CLI_FORMATS_INPUT_ARRAY_H

#include "client/cli/errors.h"
#include "client/cli/formats/input.h"

#define PIECE_BYTES (UINT64_C(2) << 20)

bool input_begin_array(struct input *input, const struct input_settings *settings,
                       struct problem *problem);
bool input_read_array(struct input *input, void *data, uint64_t *size, bool *got,
                      struct problem *problem);

/* For an array that is a video, this returns how many frames can be read without waiting. The
 * answer is at least 1, and at most `most`. */
uint32_t input_frames_ready(const struct input *input, uint32_t most);

#endif
