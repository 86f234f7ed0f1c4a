/* Sends the input through a client's socket to a supervisor that has no worker. A byte with the
 * value 1 stands for a descriptor. Every reply must be a line of JSON, and the connection must
 * leave nothing behind when it closes. */
#include "daemon/supervisor/recovery/takeover.h"
#include "daemon/supervisor/server/connection.h"
#include "daemon/supervisor/server/supervisor.h"
#include "daemon/supervisor/session/model_messages.h"
#include "proto/util/shm.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/wrap.h"

#include <sys/socket.h>
#include <unistd.h>

/* A `run` with larger results fails, because its reply would take long to make. */
#define REPLY_REGION_BYTES_MAX (64 * KIB)

static struct supervisor supervisor;
static struct wire_fds region = {.count = 1};

/* No compiler may start, because the child would be this fuzzer again. */
WRAPPED(enum status, child_start, uv_loop_t *loop, const char *first, const char *second,
        const int fds[2], child_ended *ended, void *owner, struct child **started,
        struct error *error)
{
    (void)loop, (void)first, (void)second, (void)fds, (void)ended, (void)owner, (void)started;
    return failure(error, STATUS_SYSTEM, "no process starts here");
}

/* A socket with unread replies would stay for half a second, and slow every run. */
WRAPPED(void, linger_close, const struct command_context *context, struct user *user, int fd)
{
    (void)context, (void)user;
    fd_close(&fd);
}

static void set_up(void)
{
    static char name[] = "cubatchd";
    static struct options options;
    static struct settings settings;
    static struct counters counters;
    static struct inflight_table inflight;
    struct error error;
    int exit_code = 0;

    require(options_parse(&options, &settings, 1, (char *[]){name, NULL}, &exit_code) &&
            !supervisor_init(&supervisor, &options, &settings, &error) &&
            !shm_create("region", 4096, region.fds, &error));
    supervisor.manager.counters = &counters;
    supervisor.manager.watchdog.inflight = &inflight;
}

/* Reports success for a waiting `run`, so that its reply is made from whatever its region holds. */
static void complete_run(struct session *session)
{
    struct ring *ring = &session->ring;
    const uint64_t position = journal_read(&session->journal->taken);

    if (session->slots != 1 || ring_queue_tail(&ring->submitted) == position ||
        session->resources.bytes[RESOURCE_REGION] > REPLY_REGION_BYTES_MAX)
        return;
    journal_take(session->journal, 0);
    ring->results[0].status = STATUS_OK;
    ring_queue_put(&ring->completed, position, 0);
    journal_commit(session->journal, 0);
    (void)ring_queue_publish(&ring->completed, position + 1);
    (void)doorbell_ring(session->doorbell);
}

/* Runs the loop once, and plays the worker. Three turns in four accept the sessions' changes and
 * jobs, so that later requests find handles. The fourth refuses them. */
static void turn(unsigned number)
{
    const struct error refusal = {STATUS_UNAVAILABLE, "there is no worker"};
    const struct handle_table *sessions = &supervisor.sessions.table;

    /* While a thread reads a model, this waits for it. */
    uv_run(&supervisor.loop, supervisor.loop.active_reqs.count ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    model_refuse_questions(&supervisor.model_cache, &refusal);
    for (uint32_t i = 0; number % 4 != 3 && i < sessions->capacity; i++) {
        struct session *session = sessions->entries[i].object;

        if (session)
            complete_run(session);
        if (session && session->change.type != MESSAGE_NONE)
            session_finish_change(session, NULL, NULL);
    }
    if (number % 4 == 3)
        takeover_refuse_all(&supervisor.sessions, supervisor.manager.counters, &refusal);
}

static void check_replies(int socket, struct line_reader *reader)
{
    const char *line = NULL;
    size_t length = 0;

    while (line_reader_fill(reader, socket, MSG_DONTWAIT) > 0) {
        while ((line = line_reader_next(reader, false, &length))) {
            cJSON *reply = NULL;
            struct error error;

            /* The reply for a stack may have more values than a request may. */
            if (json_parse_object(line, length, &reply, &error) == STATUS_LIMIT)
                reply = cJSON_ParseWithLength(line, length);
            require(cJSON_IsBool(cJSON_GetObjectItemCaseSensitive(reply, "ok")));
            cJSON_Delete(reply);
        }
        wire_fds_close(&reader->fds);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct line_reader reader = {0};
    unsigned turns = 0;
    int ends[2];

    if (!supervisor.options)
        set_up();
    /* This makes the handles the same in every run. */
    supervisor.sessions.totals.handle_serial = 0;
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    connection_accept(&supervisor.context, ends[1]);
    for (size_t at = 0, length = 0; at < size; at += length) {
        const bool passes = data[at] == 1;
        const uint8_t *next = memchr(data + at + 1, 1, size - at - 1);

        at += passes;
        length = (size_t)((next ? next : data + size) - data) - at;
        /* If the socket is full, the input is only cut short. */
        (void)wire_send(ends[0], data + at, length, passes ? &region : NULL, 0);
    }
    require(shutdown(ends[0], SHUT_WR) == 0);
    for (; supervisor.context.caller_count || supervisor.sessions.table.count ||
           supervisor.loop.active_reqs.count;
         turns++) {
        require(turns < 100000);
        turn(turns);
        check_replies(ends[0], &reader);
    }
    turn(0);
    require(list_is_empty(&supervisor.users.all) &&
            list_is_empty(&supervisor.kernel_cache.entries) &&
            list_is_empty(&supervisor.model_cache.entries));
    line_reader_clear(&reader);
    fd_close(&ends[0]);
    return 0;
}
