/* The pipelines that the library keeps open for calls that give a text. A pipeline with state is
 * never evicted to make room. */
#ifndef CLIENT_LIB_PIPELINE_CACHE_H
#define CLIENT_LIB_PIPELINE_CACHE_H

#include "client/lib/pipeline.h"

/* Finds the text's pipeline, or opens it. The pipeline stays open until the caller returns it. */
enum status pipeline_cache_borrow(cubatch *gpu, const char *text, cubatch_pipeline **borrowed,
                                  struct error *error);
void pipeline_cache_return(cubatch_pipeline *pipeline);

/* The caller of these three holds `open_lock`. A text whose pipeline they close loses its state. */

/* Closes the pipelines whose steps name a kernel that has just been loaded, so that their texts use
 * it. A pipeline that a call is using closes when that call returns it. */
void pipeline_cache_after_load(cubatch *gpu, const struct loaded_kernel *kernel);

/* Closes the pipelines that run a kernel, so that it can be unloaded. It closes none if any
 * pipeline with that kernel is in use, because the daemon will then refuse to unload it. */
void pipeline_cache_before_unload(cubatch *gpu, const struct loaded_kernel *kernel);

/* Closes the pipelines whose steps have a name that now means another model, or none. A pipeline
 * that a call is using closes when that call returns it. */
void pipeline_cache_forget_model(cubatch *gpu, const char *name);

#endif
