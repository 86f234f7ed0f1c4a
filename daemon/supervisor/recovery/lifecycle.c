#include "daemon/supervisor/recovery/lifecycle.h"

#include "daemon/log.h"

#include <stdlib.h>

void lifecycle_stop(struct lifecycle *lifecycle, const char *cause)
{
    if (lifecycle->stopping)
        return;
    lifecycle->stopping = true;
    if (cause) {
        log_error("%s", cause);
        lifecycle->exit_code = EXIT_FAILURE;
    }
    lifecycle->on_stop(lifecycle, cause);
}
