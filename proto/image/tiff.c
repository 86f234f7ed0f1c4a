/* The first directory of a TIFF file. EXIF data has the same form, so orientation is read here. */
#include "proto/image/reader.h"

#define XMP_BYTES_MAX 65536U
#define XMP_PROPERTY "tiff:Orientation"

enum tag {
    TAG_SUBFILE_TYPE = 254,
    TAG_WIDTH = 256,
    TAG_HEIGHT = 257,
    TAG_PHOTOMETRIC = 262,
    TAG_ORIENTATION = 274,
    TAG_SAMPLES = 277,
    TAG_SUBDIRECTORIES = 330,
    TAG_XMP = 700,
    TAG_DNG_VERSION = 50706,
};

struct directory {
    struct image_bytes file;
    uint64_t (*number)(const uint8_t *bytes, unsigned size);
    unsigned offset_bytes; /* 4, or 8 in BigTIFF */
    uint64_t at;
    uint64_t entries_left;
};

struct entry {
    uint64_t tag;
    uint64_t count;
    uint64_t offset; /* of values that do not fit in the entry */
    uint64_t value;  /* It is 0 unless the entry holds one integer. */
};

static bool open_directory(struct directory *directory, struct image_bytes file)
{
    uint8_t head[16];
    uint8_t count[8];

    if (!image_copy(head, file, 0, 8) || head[0] != head[1] || (head[0] != 'I' && head[0] != 'M'))
        return false;
    directory->file = file;
    directory->number = head[0] == 'I' ? little_endian : big_endian;

    bool is_big = directory->number(head + 2, 2) == 43;
    unsigned count_bytes = is_big ? 8 : 2;

    if (is_big && !image_copy(head + 8, file, 8, 8))
        return false;
    directory->offset_bytes = is_big ? 8 : 4;
    directory->at = directory->number(head + directory->offset_bytes, directory->offset_bytes);
    if (!image_copy(count, file, directory->at, count_bytes))
        return false;
    directory->at += count_bytes;
    directory->entries_left = directory->number(count, count_bytes);
    return true;
}

static bool next_entry(struct directory *directory, struct entry *entry)
{
    static const uint8_t integer_bytes[] = {[1] = 1, [3] = 2, [4] = 4, [8] = 2, [9] = 4, [16] = 8};
    unsigned width = directory->offset_bytes;
    uint8_t bytes[20];

    if (!directory->entries_left ||
        !image_copy(bytes, directory->file, directory->at, 4 + 2 * width))
        return false;
    directory->entries_left--;
    directory->at += 4 + 2 * width;

    uint64_t type = directory->number(bytes + 2, 2);
    unsigned size = type < sizeof integer_bytes ? integer_bytes[type] : 0;

    entry->tag = directory->number(bytes, 2);
    entry->count = directory->number(bytes + 4, width);
    entry->offset = directory->number(bytes + 4 + width, width);
    entry->value =
        entry->count == 1 && size <= width ? directory->number(bytes + 4 + width, size) : 0;
    return true;
}

enum status tiff_header_read(struct image_facts *facts, struct image_bytes file,
                             struct error *error)
{
    struct directory directory;
    struct entry entry;
    uint64_t photometric = UINT64_MAX;
    uint64_t samples = 1;
    bool is_raw = image_has_text(file, 8, "CR\2\0");
    bool is_preview = false;
    bool has_subdirectories = false;

    if (!open_directory(&directory, file))
        return image_cut_short(error, "TIFF");
    if (directory.entries_left > IMAGE_PARTS_MAX)
        return image_damaged(error, "TIFF", "it has over %u tags", IMAGE_PARTS_MAX);
    while (next_entry(&directory, &entry)) {
        if (entry.tag == TAG_WIDTH)
            facts->width = entry.value;
        else if (entry.tag == TAG_HEIGHT)
            facts->height = entry.value;
        else if (entry.tag == TAG_PHOTOMETRIC)
            photometric = entry.value;
        else if (entry.tag == TAG_SAMPLES)
            samples = entry.value;
        else if (entry.tag == TAG_XMP)
            facts->xmp = image_part(file, entry.offset, entry.count);
        is_raw |= entry.tag == TAG_DNG_VERSION;
        is_preview |= entry.tag == TAG_SUBFILE_TYPE && entry.value & 1;
        has_subdirectories |= entry.tag == TAG_SUBDIRECTORIES;
    }
    if (directory.entries_left)
        return image_cut_short(error, "TIFF");
    /* The first picture of such a file is only a preview. */
    if (is_raw || (is_preview && has_subdirectories))
        return image_not_read(error, "a camera's raw file; export it as JPEG or PNG");
    facts->is_gray = photometric == UINT64_MAX ? samples < 3 : photometric <= 1;
    facts->exif = file;
    return STATUS_OK;
}

static bool find_in_exif(struct image_bytes exif, uint64_t *orientation)
{
    struct directory directory;
    struct entry entry;

    /* Only JPEG should have this prefix. Some programs add it elsewhere, or add it twice. */
    for (unsigned i = 0; i < 2 && image_has_text(exif, 0, "Exif\0\0"); i++)
        exif = image_part(exif, 6, UINT64_MAX);
    if (!open_directory(&directory, exif))
        return false;
    for (unsigned i = 0; i < IMAGE_PARTS_MAX && next_entry(&directory, &entry); i++) {
        if (entry.tag == TAG_ORIENTATION) {
            *orientation = entry.value;
            return true;
        }
    }
    return false;
}

/* The property is an attribute, as in `name="6"`, or an element, as in `<name>6</name>`. */
static uint64_t find_in_xmp(struct image_bytes xmp)
{
    uint8_t text[3];

    xmp = image_part(xmp, 0, XMP_BYTES_MAX);
    if (!xmp.size)
        return 0;

    const uint8_t *found = memmem(xmp.start, xmp.size, XMP_PROPERTY, strlen(XMP_PROPERTY));

    if (!found ||
        !image_copy(text, xmp, (uint64_t)(found - xmp.start) + strlen(XMP_PROPERTY), sizeof text))
        return 0;
    if (text[0] == '>')
        return (uint64_t)text[1] - '0';
    return text[0] == '=' && text[1] == '"' ? (uint64_t)text[2] - '0' : 0;
}

uint8_t image_orientation(const struct image_facts *facts)
{
    uint64_t orientation;

    if (!find_in_exif(facts->exif, &orientation))
        orientation = find_in_xmp(facts->xmp);
    return orientation >= 1 && orientation <= 8 ? (uint8_t)orientation : 1;
}
