/* All that the library knows about the syntax of pipeline text. */
#ifndef CLIENT_LIB_PIPELINE_TEXT_H
#define CLIENT_LIB_PIPELINE_TEXT_H

#include <stdbool.h>

/* Returns whether the text has the step `kernel=NAME`. The daemon must have accepted the text. */
bool pipeline_text_names_kernel(const char *text, const char *name);

#endif
