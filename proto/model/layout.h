/* The bytes of a bundle. docs/protocol.md describes them for other clients. */
#ifndef PROTO_MODEL_LAYOUT_H
#define PROTO_MODEL_LAYOUT_H

#include <stdint.h>

/* No ONNX file starts with this. */
#define BUNDLE_MAGIC "CUBATCH1"
#define BUNDLE_ALIGNMENT 64U

/* It starts the bundle, and every offset is from there. */
struct bundle_header {
    char magic[8];
    uint64_t file_count;
    uint64_t table_offset;
};

/* The table has one for each file, sorted by name. */
struct bundle_row {
    uint64_t offset;
    uint64_t size;
    uint64_t name_offset; /* The name ends with a zero byte. */
};

#endif
