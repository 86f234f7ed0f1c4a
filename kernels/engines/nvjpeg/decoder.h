/* One lane's objects of nvJPEG, and the calls that decode with them. */
#ifndef KERNELS_ENGINES_NVJPEG_DECODER_H
#define KERNELS_ENGINES_NVJPEG_DECODER_H

#include "kernels/engines/engine.h"
#include "kernels/engines/nvjpeg/guards.h"
#include "kernels/engines/nvjpeg/library.h"
#include "kernels/engines/nvjpeg/pool.h"

/* An item, with the checked copy of its file. */
struct jpeg_file {
    struct engine_item *item;
    struct jpeg_copy copy;
    enum guard guard;
    struct jpeg_copy blank; /* with GUARD_BLANK */
};

/* The hardware has a slot for each of its decoders, whose buffers only grow. */
struct slot_use {
    unsigned count;
    uint64_t picture_bytes; /* the most that any slot has held */
    uint64_t file_bytes;
    unsigned refusals; /* of groups, for lack of memory */
};

struct jpeg_decoder {
    const struct nvjpeg *nvjpeg;
    bool uses_hardware;
    struct lane_stream stream;
    struct pool device;
    struct pool pinned;
    nvjpegHandle_t handle;
    nvjpegJpegState_t state; /* It owns the buffers, and takes 200 ms or more to make. */
    unsigned ready_count;    /* The state is ready for this many files, with these channels. */
    unsigned ready_channels;
    unsigned slot_count; /* the files that the hardware decodes at once */
    struct slot_use slots;
};

/* The decoder takes nothing yet. It must not move afterwards. */
void decoder_init(struct jpeg_decoder *decoder, struct backend *backend,
                  const struct nvjpeg *nvjpeg, bool uses_hardware);

/* Binds the calling thread to the device, and makes the stream and the handle if there are none. */
enum status decoder_enter(struct jpeg_decoder *decoder, struct error *error);

/* Creates an empty hardware decoder's state, before it has a file. On failure it stays empty. */
enum status decoder_make_state(struct jpeg_decoder *decoder, struct error *error);

/* Releases the device memory. The stream must be idle. */
void decoder_empty(struct jpeg_decoder *decoder);
void decoder_close(struct jpeg_decoder *decoder);

/* Whether nvJPEG finds the picture that the item has room for. */
bool decoder_agrees(const struct jpeg_decoder *decoder, const struct jpeg_file *file);

/* Whether the lane's limit has room for these files and `more_bytes`, if it held nothing else. */
bool decoder_could_fit(const struct jpeg_decoder *decoder, const struct jpeg_file *files,
                       unsigned count, uint64_t more_bytes);

/* Starts to decode files, or their blanks, that all have the same number of channels. The pictures
 * are written as they are stored. The caller waits for the stream, also after a failure, which is
 * STATUS_NO_MEMORY or STATUS_UNSUPPORTED. */
enum status decoder_start(struct jpeg_decoder *decoder, const struct jpeg_file *files,
                          unsigned count, bool of_blanks, struct error *error);

#endif
