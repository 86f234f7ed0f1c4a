/* Names the files that people send by mistake, so that the refusal can say what it found. */
#include "proto/image/reader.h"

#include <strings.h>

#define SIGNATURE(at, literal, kind)                                                               \
    {                                                                                              \
        at, sizeof(literal) - 1, literal, kind                                                     \
    }

/* The first row that matches counts. */
static const struct {
    uint8_t at;
    uint8_t size;
    const char *bytes;
    const char *kind;
} signatures[] = {
    SIGNATURE(4, "ftypavi", "an AVIF image"),
    SIGNATURE(4, "ftyphei", "a HEIC image"),
    SIGNATURE(4, "ftyphev", "a HEIC image"),
    SIGNATURE(4, "ftypmif1", "a HEIC or AVIF image"),
    SIGNATURE(4, "ftypmsf1", "a HEIC or AVIF image"),
    SIGNATURE(4, "ftypcrx", "a camera's raw file"),
    SIGNATURE(4, "ftyp", "an MP4 or QuickTime video"),
    SIGNATURE(0, "\xff\x0a", "a JPEG XL image"),
    SIGNATURE(4, "JXL \r\n", "a JPEG XL image"),
    SIGNATURE(4, "jP  \r\n", "a JPEG 2000 image"),
    SIGNATURE(0, "\xff\x4f\xff\x51", "a JPEG 2000 image"),
    SIGNATURE(0, "8BPS", "a Photoshop document"),
    SIGNATURE(0, "v/1\1", "an OpenEXR image"),
    SIGNATURE(0, "qoif", "a QOI image"),
    SIGNATURE(128, "DICM", "a DICOM image"),
    SIGNATURE(0, "P5\n", "a PGM image"),
    SIGNATURE(0, "P6\n", "a PPM image"),
    SIGNATURE(0, "\x93NUMPY", "a NumPy array"),
    SIGNATURE(0, "\x1a\x45\xdf\xa3", "a Matroska or WebM video"),
    SIGNATURE(8, "AVI ", "an AVI video"),
    SIGNATURE(0, "YUV4MPEG2", "a Y4M video"),
    SIGNATURE(0, "\0\0\0\1", "an H.264 or HEVC video"),
    SIGNATURE(0, "%PDF-", "a PDF document"),
    SIGNATURE(0, "PK\3\4", "a ZIP archive"),
    SIGNATURE(0, "\x1f\x8b", "compressed with gzip"),
    SIGNATURE(0, "\0\5\x16\7", "a macOS resource fork"),
    SIGNATURE(0, "version https://git-lfs", "a Git LFS pointer"),
    SIGNATURE(0, "data:image/", "a data URL"),
    SIGNATURE(0, "/9j/", "base64 text"),
    SIGNATURE(0, "iVBORw0KGgo", "base64 text"),
    SIGNATURE(0, "http://", "a URL"),
    SIGNATURE(0, "https://", "a URL"),
};

static const char *text_kind(struct image_bytes file)
{
    static const char *const starts[][2] = {
        {"<!doctype html", "an HTML page"}, {"<html", "an HTML page"}, {"<svg", "an SVG drawing"},
        {"<?xml", "XML or an SVG drawing"}, {"{\"", "JSON text"},
    };
    char text[64] = {0};

    image_copy(text, file, 0, file.size < sizeof text ? file.size : sizeof text - 1);

    const char *start = text + strspn(text, "\xef\xbb\xbf \t\r\n");

    for (unsigned i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncasecmp(start, starts[i][0], strlen(starts[i][0])) == 0)
            return starts[i][1];
    return NULL;
}

const char *image_other_kind(struct image_bytes file)
{
    for (unsigned i = 0; i < sizeof signatures / sizeof *signatures; i++)
        if (image_has(file, signatures[i].at, signatures[i].bytes, signatures[i].size))
            return signatures[i].kind;
    if (image_has_text(file, 0, "G") && image_has_text(file, 188, "G") &&
        image_has_text(file, 376, "G"))
        return "an MPEG-TS video";
    return text_kind(file);
}
