/* Lets `cubatch run` send image files and packets to a pipeline that was written for pictures. */
#ifndef CLIENT_CLI_COMMANDS_RUN_DECODE_H
#define CLIENT_CLI_COMMANDS_RUN_DECODE_H

#include "client/cli/commands/run_settings.h"

/* Returns a valid pipeline's text with `steps`, such as "decode", before each chain that reads the
 * job's input, or NULL if memory runs out. The caller frees it. */
char *decode_prepend(const char *steps, const char *text);

/* If a valid pipeline's text starts with `decode=CODEC`, this copies the codec's name. */
void decode_find_codec(const char *text, char *codec, size_t capacity);

/* Returns the pipeline's text for a video's packets, or NULL if memory runs out. The caller frees
 * it. If the user has written `decode=CODEC`, that step gets the options that it lacks. */
char *decode_for_video(const struct stream_settings *settings, const struct video_info *video);

/* These remember the layouts of the run's `count` results for a picture's format and size, so that
 * the daemon is not asked for each file. Any thread may call them. */
bool decode_recall_layouts(const struct cubatch_job *picture, struct cubatch_layout *layouts,
                           size_t count);
void decode_remember_layouts(const struct cubatch_job *picture,
                             const struct cubatch_layout *layouts, size_t count);

#endif
