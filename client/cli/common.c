#include "common.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

bool complaints_erase_line;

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
    (void)fprintf(stderr, "%scubatch: %s\n", complaints_erase_line ? ERASE_LINE : "", text);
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

int take_common_option(const char *command, const char *help, int option, char **argv,
                       const char **socket)
{
    if (option == 'h') {
        printf("%s", help);
        return finish_output(EXIT_SUCCESS);
    }
    if (option != 's')
        return complain_of_option(command, option, argv);
    *socket = optarg;
    return -1;
}

bool refuse_operands(const char *command, int argc, char **argv)
{
    if (optind < argc)
        complain("%s takes no argument, and got %s", command, argv[optind]);
    return optind < argc;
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

        /* Standard output may have been left non-blocking by another program. */
        if (written < 0 && errno != EINTR &&
            (errno != EAGAIN ||
             (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) < 0 && errno != EINTR)))
            return false;
        at += written < 0 ? 0 : (size_t)written;
    }
    return true;
}
