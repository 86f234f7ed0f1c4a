/* Finds the word that a mistyped one was meant to be. */
#ifndef KERNELS_PIPELINE_SPELLING_H
#define KERNELS_PIPELINE_SPELLING_H

#include <stddef.h>

#define SUGGESTION_BYTES 48U

/* Finds the lower-case word in `words` that `typed` most likely stands for, and writes
 * "; did you mean WORD?", or "" if none is near. */
void spelling_suggest(const char *typed, size_t length, const char *words,
                      char suggestion[SUGGESTION_BYTES]);

#endif
