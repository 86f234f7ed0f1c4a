/* One binary is the supervisor, the worker, the compiler and the doctor's checks. The first
 * argument chooses which. */
#include "daemon/config/options.h"
#include "daemon/diagnose.h"
#include "daemon/ipc/compile_request.h"
#include "daemon/supervisor/server/supervisor.h"
#include "daemon/worker/worker.h"

#include <string.h>

int main(int argc, char **argv)
{
    struct settings settings;
    struct options options;
    int exit_code = 0;

    if (argc == 2 && strcmp(argv[1], WORKER_ARGUMENT) == 0)
        return worker_main();
    if (argc == 3 && strcmp(argv[1], COMPILER_ARGUMENT) == 0)
        return compiler_main(argv[2]);
    if (argc > 1 && strcmp(argv[1], DIAGNOSE_ARGUMENT) == 0)
        return diagnose_main(argc - 2, argv + 2);
    if (!options_parse(&options, &settings, argc, argv, &exit_code))
        return exit_code;
    return supervisor_main(&options, &settings);
}
