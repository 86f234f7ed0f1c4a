#include "common.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void problem_format(struct problem *problem, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(problem->text, sizeof problem->text, format, arguments);
    va_end(arguments);
}

void complain(const char *format, ...)
{
    char text[2048] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < 0x20 || *c == 0x7F)
            *c = '?';
    /* There is nowhere to report a failure to complain. */
    (void)fprintf(stderr, "cubatch: %s\n", text);
}

int complain_of_option(const char *command, int option, char **argv)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    const char *given = argv[optind - 1];

    /* Within a group of letters, optind has not moved on. */
    if (optopt && option == '?' && strncmp(given, "--", 2) != 0)
        given = letter;
    complain("%s %s; see %s --help", given, option == ':' ? "needs a value" : "is not an option",
             command);
    return EXIT_USAGE;
}

int finish_output(int exit_code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_code;
    complain("cannot write to standard output: %s", strerror(errno));
    return EXIT_FAILURE;
}

const char *path_extension(const char *path)
{
    const char *name = basename(path);
    const char *dot = strrchr(name, '.');

    return dot ? dot : name + strlen(name);
}

static bool stat_folder(const char *path, struct stat *folder)
{
    char name[PATH_MAX];

    return snprintf(name, sizeof name, "%.*s.", (int)(basename(path) - path), path) < PATH_MAX &&
           stat(name, folder) == 0;
}

bool same_file_name(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return strcmp(a, b) == 0 || (strcmp(basename(a), basename(b)) == 0 && stat_folder(a, &first) &&
                                 stat_folder(b, &second) && first.st_dev == second.st_dev &&
                                 first.st_ino == second.st_ino);
}

bool write_all(int fd, const void *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        ssize_t written = write(fd, (const char *)data + at, size - at);

        if (written < 0 && errno != EINTR)
            return false;
        at += written < 0 ? 0 : (size_t)written;
    }
    return true;
}
