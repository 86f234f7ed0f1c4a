/* What the commands share. */
#ifndef CLI_COMMON_H
#define CLI_COMMON_H

#include <cubatch.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#define EXIT_USAGE 2

/* Why something failed, in words. */
struct problem {
    char text[1024];
};

void problem_format(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Describes the failure, and is false. A macro, so that static analysis sees as much. */
#define fail(problem, ...) (problem_format(problem, __VA_ARGS__), false)

/* Set while a terminal shows a line that is not finished. */
extern bool complaints_erase_line;
#define ERASE_LINE "\r\033[K"

/* One line on standard error. Control characters, as in a file's name, become '?'. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Complains of getopt_long's ':' or '?'. Returns EXIT_USAGE. */
int complain_of_option(const char *command, int option, char **argv);

/* For 's', 'h', or one that is wrong. Returns an exit code, or -1 to go on. */
int take_common_option(const char *command, const char *help, int option, char **argv,
                       const char **socket);

/* Complains, and is true, if anything follows the options. */
bool refuse_operands(const char *command, int argc, char **argv);

/* Flushes standard output. Returns `exit_code`, or 1 if anything could not be written. */
int finish_output(int exit_code);

/* The part of the path's last name from its last dot, or its end if it has none. */
const char *path_extension(const char *path);

/* `extensions` are as in ".a .b". Letter case does not matter. */
bool has_extension(const char *path, const char *extensions);

/* Of the folder that a path is in. */
bool stat_folder(const char *path, struct stat *folder);

/* Whether two paths are one name in one folder, whether or not such a file exists. */
bool same_file_name(const char *a, const char *b);

/* Writes all of it, or returns false with errno set. */
bool write_all(int fd, const void *data, size_t size);

#define SOCKET_HELP                                                                                \
    "  --socket PATH      the daemon's socket; by default $CUBATCH_SOCKET, then this\n"            \
    "                     user's socket, then the system's\n"

/* The commands. `socket` is one given before the command's name, or NULL. */
int run_main(int argc, char **argv, const char *socket);
int launch_main(int argc, char **argv, const char *socket);
int steps_main(int argc, char **argv, const char *socket);
int status_main(int argc, char **argv, const char *socket);
int top_main(int argc, char **argv, const char *socket);
int doctor_main(int argc, char **argv, const char *socket);

/* Prints the steps of the daemon, or of this release if `gpu` is NULL. Returns an exit code. */
int steps_show(cubatch *gpu, bool as_json);

#endif
