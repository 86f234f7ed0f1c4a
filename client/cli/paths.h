/* Helpers for file names. */
#ifndef CLIENT_CLI_PATHS_H
#define CLIENT_CLI_PATHS_H

#include <stdbool.h>
#include <sys/stat.h>

/* Returns the file's name from its last dot on, or the end of the path if the name has no dot. */
const char *path_extension(const char *path);

/* `extensions` is a list such as ".a .b". Letter case does not matter. */
bool has_extension(const char *path, const char *extensions);

/* Calls stat on the folder that the path is in. */
bool stat_folder(const char *path, struct stat *folder);

bool is_folder(const char *path);

/* Makes the folder that the path is in, and those above it. Returns false with errno set. */
bool make_folders(const char *path);

/* Returns whether two paths give the same name in the same folder. The file need not exist. */
bool same_file_name(const char *a, const char *b);

#endif
