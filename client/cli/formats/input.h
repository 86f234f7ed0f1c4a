/* Reads an input as a series of items: a video's frames, one image, or the pieces of plain data. */
#ifndef CLIENT_CLI_FORMATS_INPUT_H
#define CLIENT_CLI_FORMATS_INPUT_H

#include "client/cli/errors.h"
#include "client/cli/formats/decoder.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/photo.h"
#include "client/cli/formats/pnm.h"
#include "client/cli/formats/y4m.h"

#define STILL_EXTENSIONS ".png .jpg .jpeg .jfif .bmp .tif .tiff .webp .jp2 .avif .jxl .exr .qoi"
#define PNM_EXTENSIONS ".pgm .ppm .pnm .pbm .pam"
#define MJPEG_EXTENSIONS ".mjpeg .mjpg"

enum input_kind {
    /* The kind is chosen by the file's name, its first bytes, and what the pipeline takes. */
    INPUT_ANY,
    INPUT_BYTES,
    INPUT_RAW,
    INPUT_Y4M,
    INPUT_PNM,
    INPUT_NPY,
    INPUT_CODED,   /* This becomes a photo, or else one of the last two kinds. */
    INPUT_PHOTO,   /* One image file goes to the daemon as it is. */
    INPUT_PACKETS, /* A video's packets go to the daemon, and input_read does not apply. */
    INPUT_DECODED, /* The command decodes it, and sends the pictures. */
};

struct input_settings {
    enum input_kind kind;
    bool frames; /* An array's first axis is time, and a file of images is a video. */
    /* This has the size of raw frames, and their format unless the file's name gives that. */
    struct cubatch_job raw;
    /* These say what the pipeline does with plain data. */
    bool decodes;   /* It starts with `decode`, so every input is a photo. */
    char codec[16]; /* It starts with `decode=CODEC`, so every input is such a video. */
    bool takes_bytes;
    bool needs_floats;
    bool needs_whole;
    bool takes_type; /* It can be told the type of an array's elements. */
    bool needs_type; /* It reads their values, so it must be told. */
    bool needs_axes; /* It works along an axis, so an array goes whole and with its shape. */
    bool has_model;
    bool only_models_read; /* So no array is taken for an image. */
};

/* What an input has if FFmpeg reads it. */
struct coded_video {
    struct demuxer *demuxer;
    struct video_info info;
    struct packet_log log;
    struct decoder *decoder;
    struct decoded_frame frame; /* This is the last that was decoded. */
    bool has_frame;             /* That frame has not been read yet. */
    bool is_one_picture;        /* Any pictures after the first are left out. */
    struct problem refusal; /* Unless this is empty, it says why the daemon does not decode it. */
};

struct input {
    struct source source;
    struct coded_video video;
    enum input_kind kind;
    bool is_video;
    bool in_pieces;
    bool needs_rgb; /* It is a photo that `decode` makes gray, and the pipeline must get as RGB. */
    bool has_model; /* Only the daemon can say what type and axes its results have. */
    bool has_axes;  /* An item goes with the array's own axes, and not as one run of elements. */
    struct cubatch_job job; /* This has the format and size of every item, once it is decoded. */
    uint32_t type;          /* This is the cubatch_type, if that format is CUBATCH_ARRAY. */
    uint64_t item_bytes;    /* No item is larger than this. */
    uint64_t items_max;     /* This is UINT64_MAX if the number is not known. */
    uint64_t items_read;
    char rate[Y4M_RATE_BYTES];
    struct pnm pnm;
    struct photo photo;
    struct array array;
    uint64_t array_read; /* This many bytes of the array have been read. */
    uint32_t stack;      /* Unless this is 0, the next read gives this many frames of the array. */
    uint8_t *loaded;     /* An array that had to be transposed is held here whole. */
};

/* Call input_close whether or not these succeed. input_open takes over `fd`, or opens the path if
 * that is -1. input_begin is for an input whose `source` is already open. input_rewind starts a
 * file again from its first item. */
bool input_open(struct input *input, const char *path, int fd,
                const struct input_settings *settings, struct problem *problem);
bool input_begin(struct input *input, const char *path, const struct input_settings *settings,
                 struct problem *problem);
bool input_rewind(struct input *input, const char *path, const struct input_settings *settings,
                  struct problem *problem);
void input_close(struct input *input);

/* `name` is the URL as messages may show it. Call input_close whether or not this succeeds. */
bool input_open_url(struct input *input, const char *url, const char *name, uint32_t timeout_ms,
                    const struct input_settings *settings, struct problem *problem);

/* Reads the next item into `data`, which must have room for `item_bytes` unless `items_max` is 0.
 * `got` is false at the end. Plain data always gives at least one piece, which may be empty. */
bool input_read(struct input *input, void *data, uint64_t *size, bool *got,
                struct problem *problem);

/* For plain data in pieces, this returns whether the piece that was just read is known to be the
 * last. */
bool input_has_ended(const struct input *input);

#endif
