#include "client/lib/errors.h"

#include "cubatch.h"

#include <assert.h>

#define X(symbol, number, name) static_assert(CUBATCH_##symbol == (number), name);
STATUS_TABLE(X)
#undef X

struct error *last_error(void)
{
    static _Thread_local struct error error;

    return &error;
}

const char *cubatch_last_error(void)
{
    return last_error()->message;
}

const char *cubatch_status_name(int status)
{
    return status_name(status);
}

enum status error_disconnected(struct error *error)
{
    return failure(error, STATUS_DISCONNECTED,
                   "the daemon has stopped or closed the connection: connect again");
}
