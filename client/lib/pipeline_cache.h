/* The pipelines that the library keeps open for calls that give a text. A pipeline with state is
 * never evicted to make room. */
#ifndef CLIENT_LIB_PIPELINE_CACHE_H
#define CLIENT_LIB_PIPELINE_CACHE_H

#include "client/lib/pipeline.h"

/* Finds the text's pipeline, or opens it. The pipeline stays open until the caller returns it. */
enum status pipeline_cache_borrow(cubatch *gpu, const char *text, cubatch_pipeline **borrowed,
                                  struct error *error);
void pipeline_cache_return(cubatch_pipeline *pipeline);

/* Closes the cached pipelines that have a kernel step, each as soon as no call is using it. */
void pipeline_cache_forget_kernels(cubatch *gpu);

#endif
