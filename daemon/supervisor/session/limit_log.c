#include "daemon/supervisor/session/limit_log.h"

#include "daemon/log.h"
#include "daemon/supervisor/session/uv_status.h"
#include "proto/util/list.h"

#include <inttypes.h>

#define INTERVAL_MS 60000U
#define USER_LINES_MAX 5U

enum status limit_log_init(struct limit_log *log, uv_loop_t *loop, struct error *error)
{
    *log = (struct limit_log){0};
    if (status_from_uv(uv_timer_init(loop, &log->timer), "make a timer", error))
        return error_status(error);
    uv_unref((uv_handle_t *)&log->timer);
    return STATUS_OK;
}

void limit_log_flush(struct limit_log *log)
{
    if (log->left_out)
        log_line("%" PRIu64 " more lines about clients' limits and errors were left out",
                 log->left_out);
    log->written = 0;
    log->left_out = 0;
}

static void on_interval_over(uv_timer_t *timer)
{
    limit_log_flush(container_of(timer, struct limit_log, timer));
}

static bool has_room(const struct limit_log *log, uint32_t uid)
{
    unsigned own = 0;

    for (unsigned i = 0; i < log->written; i++)
        own += log->uids[i] == uid;
    return log->written < LIMIT_LOG_LINES_MAX && own < USER_LINES_MAX;
}

void limit_log_write(struct limit_log *log, uint32_t uid, const char *event, const char *cause)
{
    if (!has_room(log, uid) ||
        (log->written == 0 && uv_timer_start(&log->timer, on_interval_over, INTERVAL_MS, 0) < 0)) {
        log->left_out++;
        return;
    }
    log->uids[log->written++] = uid;
    if (uid == LIMIT_LOG_NO_USER)
        log_line("%s: %s", event, cause);
    else
        log_line("%s of user %" PRIu32 ": %s", event, uid, cause);
}
