/* A pipeline that decodes is planned for the picture in its input file. These calls find that
 * picture's shape for a request, and hold it to the operator's settings. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_PICTURES_H
#define DAEMON_SUPERVISOR_COMMANDS_PICTURES_H

#include "daemon/config/settings.h"
#include "daemon/supervisor/commands/items.h"

/* This is for `run`, whose item is the file. `data` is valid base64 of `item->shape.size` bytes. */
enum status picture_of_file(struct shape *picture, const struct item *item, const char *data,
                            const struct settings *settings, struct error *error);

/* This is for `describe` and `capacity`, whose item is the picture itself. */
enum status picture_check(const struct shape *picture, const struct settings *settings,
                          struct error *error);

/* Takes the error of a pipeline that does not decode. If it has refused the bytes of an image file,
 * this adds the way out. It returns the error's status. */
enum status picture_suggest_decode(const struct item *item, const char *data, struct error *error);

#endif
