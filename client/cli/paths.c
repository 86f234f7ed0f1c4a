#include "client/cli/paths.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

const char *path_extension(const char *path)
{
    const char *name = basename(path);
    const char *dot = strrchr(name, '.');

    return dot ? dot : name + strlen(name);
}

bool has_extension(const char *path, const char *extensions)
{
    const char *own = path_extension(path);

    for (size_t length = 0; *(extensions += strspn(extensions, " ")); extensions += length) {
        length = strcspn(extensions, " ");
        if (strlen(own) == length && strncasecmp(own, extensions, length) == 0)
            return true;
    }
    return false;
}

bool stat_folder(const char *path, struct stat *folder)
{
    char name[PATH_MAX];

    return snprintf(name, sizeof name, "%.*s.", (int)(basename(path) - path), path) < PATH_MAX &&
           stat(name, folder) == 0;
}

bool is_folder(const char *path)
{
    struct stat file;

    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

bool make_folders(const char *path)
{
    char name[PATH_MAX];
    struct stat folder;

    if (stat_folder(path, &folder))
        return true;
    errno = ENAMETOOLONG;
    if (snprintf(name, sizeof name, "%s", path) >= PATH_MAX)
        return false;
    for (char *slash = name; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(name, 0777) < 0 && errno != EEXIST)
            return false;
    }
    return true;
}

bool same_file_name(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return strcmp(a, b) == 0 || (strcmp(basename(a), basename(b)) == 0 && stat_folder(a, &first) &&
                                 stat_folder(b, &second) && first.st_dev == second.st_dev &&
                                 first.st_ino == second.st_ino);
}
