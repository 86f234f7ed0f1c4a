/* Pipelines that are open in the daemon. */
#ifndef CLIENT_LIB_PIPELINE_H
#define CLIENT_LIB_PIPELINE_H

#include "client/lib/control.h"

struct cubatch_pipeline {
    cubatch *gpu;
    uint64_t handle;
    bool makes_record;
    bool has_output;
    bool keeps_state;
    bool decodes;       /* Its input is an image file. */
    bool decodes_video; /* Its input is a video's packets. */
    atomic_bool has_had_video;
    bool gives_record;  /* Its first result is a record that fits a result of the ring. */
    bool results_vary;  /* An item's results may be null, or have sizes of their own. */
    bool needs_layouts; /* One such result is not a record. */
    int inputs;
    uint32_t result_count;
    char *details;
    cJSON *kernel_names;    /* Its kernel steps give these names. */
    cJSON *model_names;     /* This is NULL unless it has model steps. */
    atomic_bool lost_piece; /* A piece of the current item failed before the daemon saw it. */
    uint64_t load_count;    /* The kernel table had this count when the pipeline was opened. */

    /* The connection's lock guards these three. */
    struct list link;
    /* Each call that borrows a cached pipeline is a user, and so is the thread that closes it. A
     * pipeline that the program opened always has one user. */
    size_t users;
    bool stale; /* The cache does not lend this pipeline, and closes it after its last use. */

    char text[];
};

/* Opens a pipeline with one user, and appends it to one of the connection's lists. The caller holds
 * `open_lock`. */
enum status pipeline_open(cubatch *gpu, const char *text, struct list *list,
                          cubatch_pipeline **opened, struct error *error);

/* Returns whether the pipeline has the step `kernel=NAME`. */
bool pipeline_names_kernel(const cubatch_pipeline *pipeline, const char *name);

/* Returns whether the pipeline runs that kernel. The caller holds the connection's lock. */
bool pipeline_uses_kernel(const cubatch_pipeline *pipeline, const struct loaded_kernel *kernel);

/* Makes a request that carries the text, and asks for details if the daemon can give them. It
 * returns NULL if memory runs out. */
cJSON *pipeline_request(const cubatch *gpu, const char *command, const char *text);

/* Refuses a text that is too long. The daemon would refuse it too, but it ends a connection that
 * sends a line longer than its limit. */
enum status pipeline_check_length(const char *text, struct error *error);

/* Frees every pipeline of a connection that is closing, without telling the daemon. */
void pipelines_clear(cubatch *gpu);

#endif
