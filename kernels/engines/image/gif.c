/* The first frame of a GIF file, through giflib. */
#include "kernels/engines/image/codec.h"

#include <gif_lib.h>
#include <stdlib.h>

#define CALLS(X)                                                                                   \
    X(DGifOpen)                                                                                    \
    X(DGifGetRecordType)                                                                           \
    X(DGifGetExtension)                                                                            \
    X(DGifGetExtensionNext)                                                                        \
    X(DGifExtensionToGCB)                                                                          \
    X(DGifGetImageDesc)                                                                            \
    X(DGifGetLine)                                                                                 \
    X(DGifCloseFile)                                                                               \
    X(GifErrorString)
DECLARE_LIBRARY(CALLS);

struct reader {
    GifFileType *gif;
    const struct decoding *decoding;
    uint64_t at;
    bool is_cut_short;
    uint8_t background; /* the index of the canvas around the frame */
    uint8_t colours[256][3];
};

static int read_bytes(GifFileType *gif, GifByteType *bytes, int size)
{
    struct reader *reader = gif->UserData;

    if (size && !image_copy(bytes, reader->decoding->file, reader->at, (uint64_t)size)) {
        reader->is_cut_short = true;
        return 0;
    }
    reader->at += (uint64_t)size;
    return size;
}

static enum status explain(const struct reader *reader, int code)
{
    struct error *error = reader->decoding->error;
    const char *text = lib.GifErrorString(code);

    if (reader->is_cut_short)
        return image_cut_short(error, "GIF");
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM)
        return failure_memory(error);
    /* The library gives this code for some invalid fields too. */
    if (!text || code == D_GIF_ERR_READ_FAILED)
        text = "its picture's data is not valid";
    return image_damaged(error, "GIF", "%s", text);
}

static bool find_frame(struct reader *reader)
{
    GifRecordType type;

    while (lib.DGifGetRecordType(reader->gif, &type)) {
        GraphicsControlBlock control;
        GifByteType *block;
        int code;

        if (type != EXTENSION_RECORD_TYPE)
            return type == IMAGE_DESC_RECORD_TYPE && lib.DGifGetImageDesc(reader->gif);
        if (!lib.DGifGetExtension(reader->gif, &code, &block))
            return false;
        if (code == GRAPHICS_EXT_FUNC_CODE && block &&
            lib.DGifExtensionToGCB(block[0], block + 1, &control) && control.TransparentColor >= 0)
            reader->background = (uint8_t)control.TransparentColor;
        while (block)
            if (!lib.DGifGetExtensionNext(reader->gif, &block))
                return false;
    }
    return false;
}

static void paint(const struct reader *reader, uint8_t *to, const uint8_t *indices, size_t count)
{
    if (reader->decoding->channels == 1)
        memcpy(to, indices, count);
    else
        for (size_t x = 0; x < count; x++)
            memcpy(to + 3 * x, reader->colours[indices[x]], 3);
}

static enum status read_rows(struct reader *reader, uint8_t *indices)
{
    /* The first row and the distance between rows, for the four passes of an interlaced frame and
     * then for the one pass of a plain frame. */
    static const uint8_t passes[5][2] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0, 1}};
    const struct decoding *decoding = reader->decoding;
    const GifImageDesc *frame = &reader->gif->Image;

    if ((uint32_t)frame->Width < decoding->width || (uint32_t)frame->Height < decoding->height) {
        memset(indices, reader->background, decoding->width);
        for (uint32_t y = 0; y < decoding->height; y++)
            paint(reader, decoding_row(decoding, y), indices, decoding->width);
    }
    for (int pass = frame->Interlace ? 0 : 4; pass < (frame->Interlace ? 4 : 5); pass++) {
        for (int y = passes[pass][0]; y < frame->Height; y += passes[pass][1]) {
            uint8_t *row = decoding_row(decoding, (uint64_t)frame->Top + (uint64_t)y);

            if (decoding_check_stop(decoding))
                return STATUS_CANCELLED;
            if (!lib.DGifGetLine(reader->gif, indices, frame->Width))
                return explain(reader, reader->gif->Error);
            paint(reader, row + (size_t)frame->Left * decoding->channels, indices,
                  (size_t)frame->Width);
        }
    }
    return STATUS_OK;
}

static enum status read_picture(struct reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    const GifFileType *gif = reader->gif;

    if (!find_frame(reader))
        return explain(reader, gif->Error);

    const ColorMapObject *palette = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    int right = gif->Image.Left + gif->Image.Width;
    int bottom = gif->Image.Top + gif->Image.Height;

    if (!gif->Image.Width || !gif->Image.Height)
        return image_damaged(decoding->error, "GIF", "its first frame has no pixels");
    if (decoding_check_shape(decoding, (uint64_t)(right > gif->SWidth ? right : gif->SWidth),
                             (uint64_t)(bottom > gif->SHeight ? bottom : gif->SHeight),
                             palette ? decoding->channels : 1))
        return error_status(decoding->error);
    if (palette)
        memcpy(reader->colours, palette->Colors, 3 * (size_t)palette->ColorCount);

    uint8_t *indices = calloc(decoding->width, 1);
    enum status status = indices ? read_rows(reader, indices) : failure_memory(decoding->error);

    free(indices);
    return status;
}

static enum status decode(const struct decoding *decoding)
{
    struct reader reader = {.decoding = decoding};
    int code = 0;

    reader.gif = lib.DGifOpen(&reader, read_bytes, &code);
    if (!reader.gif)
        return explain(&reader, code);

    enum status status = read_picture(&reader);

    (void)lib.DGifCloseFile(reader.gif, &code);
    return status;
}

const struct codec gif_codec = {
    .library = "libgif.so.7",
    .package = "libgif7",
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .decode = decode,
};
