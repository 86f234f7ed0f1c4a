#include "daemon/options.h"
#include "daemon/recipe.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/worker/worker.h"

#include <string.h>

int main(int argc, char **argv)
{
    struct options options;
    int exit_code = 0;

    if (argc == 2 && strcmp(argv[1], WORKER_ARGUMENT) == 0)
        return worker_main();
    if (argc == 3 && strcmp(argv[1], COMPILER_ARGUMENT) == 0)
        return compiler_main(argv[2]);
    if (!options_parse(&options, argc, argv, &exit_code))
        return exit_code;
    return supervisor_main(&options);
}
