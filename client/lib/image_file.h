/* Image files, which are the input of a pipeline that decodes. The library reads only a file's
 * header, to tell the daemon what picture a question is about. */
#ifndef CLIENT_LIB_IMAGE_FILE_H
#define CLIENT_LIB_IMAGE_FILE_H

#include "cubatch.h"
#include "proto/format.h"

/* Finds the picture in a job whose format is CUBATCH_BYTES. */
enum status image_file_of_job(const struct cubatch_job *job, struct shape *picture,
                              struct error *error);

#endif
