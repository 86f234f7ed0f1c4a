/* Helpers for file names. */
#ifndef CLIENT_CLI_PATHS_H
#define CLIENT_CLI_PATHS_H

#include <stdbool.h>
#include <sys/stat.h>

/* The part of the path's last name from its last dot, or its end if it has none. */
const char *path_extension(const char *path);

/* `extensions` are as in ".a .b". Letter case does not matter. */
bool has_extension(const char *path, const char *extensions);

/* Of the folder that a path is in. */
bool stat_folder(const char *path, struct stat *folder);

/* Whether two paths are one name in one folder, whether or not such a file exists. */
bool same_file_name(const char *a, const char *b);

#endif
