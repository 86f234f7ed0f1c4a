/* Lists the inputs of `cubatch run`. A folder stands for the images and videos under it. */
#ifndef CLIENT_CLI_COMMANDS_RUN_INPUTS_H
#define CLIENT_CLI_COMMANDS_RUN_INPUTS_H

#include "client/cli/errors.h"

#include <stddef.h>

/* Start with zeros. */
struct input_list {
    char **paths;
    /* Unless its entry here is NULL, a path stands for that URL, and lacks its password. */
    char **urls;
    /* For each path, this is where its part below the folder starts. For a file that was named
     * itself, that part is its name. */
    size_t *starts;
    size_t count;
    size_t capacity;
    bool is_incomplete; /* A folder was empty or could not all be read, which has been reported. */
};

/* These fail only if memory runs out. `output_pattern` may be NULL. */
bool inputs_add_file(struct input_list *inputs, const char *path, struct problem *problem);
bool inputs_add_url(struct input_list *inputs, const char *url, struct problem *problem);
bool inputs_add_folder(struct input_list *inputs, char *folder, const char *output_pattern,
                       struct problem *problem);

void inputs_clear(struct input_list *inputs);

#endif
