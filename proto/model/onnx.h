/* Reads just enough of an ONNX file to know that it is one, and which other files it names. */
#ifndef PROTO_MODEL_ONNX_H
#define PROTO_MODEL_ONNX_H

#include "proto/util/error.h"

#include <stdint.h>

#define ONNX_HEAD_BYTES 64U
#define WEIGHTS_NAME_MAX 1023U

/* `name` is a relative path with no ".." in it. The tensor needs the file to reach `end`. */
typedef enum status onnx_visit(void *context, const char *name, uint64_t end, struct error *error);

/* Fails for a file that is empty, too large or plainly something else. `head` is its first bytes,
 * up to ONNX_HEAD_BYTES. */
enum status onnx_check_head(const uint8_t *head, uint64_t file_size, struct error *error);

/* Checks the head too, and calls `visit` for each tensor that names a file, wherever it is. */
enum status onnx_find_weights(const uint8_t *bytes, uint64_t size, onnx_visit *visit, void *context,
                              struct error *error);

#endif
