/* Bytes on a client's socket, to a supervisor with no worker. Every reply must be a line of JSON,
 * and a closed connection must leave nothing. A byte of 1 stands for a descriptor. */
#include "daemon/supervisor/recovery/takeover.h"
#include "daemon/supervisor/server/connection.h"
#include "proto/util/shm.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/wrap.h"

#include <sys/socket.h>
#include <unistd.h>

static struct supervisor supervisor;
static struct wire_fds region = {.count = 1};

/* A compiler would be this program again. */
WRAPPED(enum status, child_start, uv_loop_t *loop, const char *first, const char *second,
        const int fds[2], child_ended *ended, void *owner, struct child **started,
        struct error *error)
{
    (void)loop, (void)first, (void)second, (void)fds, (void)ended, (void)owner, (void)started;
    return failure(error, STATUS_SYSTEM, "no process starts here");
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
    supervisor.manager.supervisor = &supervisor;
    supervisor.manager.counters = &counters;
    supervisor.manager.watchdog.inflight = &inflight;
}

/* Changes are granted and refused in turn, so that later requests find handles. Jobs fail. */
static void turn(unsigned number)
{
    const struct error refusal = {STATUS_UNAVAILABLE, "there is no worker"};

    uv_run(&supervisor.loop, UV_RUN_NOWAIT);
    for (uint32_t i = 0; number % 4 != 3 && i < supervisor.sessions.capacity; i++) {
        struct session *session = supervisor.sessions.entries[i].object;

        if (session && session->change.type != MESSAGE_NONE)
            session_on_reply(session, &session->capacity, NULL);
    }
    takeover_refuse_all(&supervisor, &refusal);
}

static void check_replies(int socket, struct line_reader *reader)
{
    const char *line = NULL;
    size_t length = 0;

    while (line_reader_fill(reader, socket, MSG_DONTWAIT) > 0) {
        while ((line = line_reader_next(reader, false, &length))) {
            cJSON *reply = NULL;
            struct error error;

            require(!json_parse_object(line, length, &reply, &error) &&
                    cJSON_IsBool(cJSON_GetObjectItemCaseSensitive(reply, "ok")));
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
    /* So that handles are the same from run to run. */
    supervisor.serial = 0;
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    connection_accept(&supervisor, ends[1]);
    for (size_t at = 0, length = 0; at < size; at += length) {
        const bool passes = data[at] == 1;
        const uint8_t *next = memchr(data + at + 1, 1, size - at - 1);

        at += passes;
        length = (size_t)((next ? next : data + size) - data) - at;
        /* A socket that is full only makes the input shorter. */
        (void)wire_send(ends[0], data + at, length, passes ? &region : NULL, 0);
    }
    require(shutdown(ends[0], SHUT_WR) == 0);
    for (; supervisor.connection_count || supervisor.sessions.count; turns++) {
        require(turns < 100000);
        turn(turns);
        check_replies(ends[0], &reader);
    }
    turn(0);
    require(list_is_empty(&supervisor.users) && list_is_empty(&supervisor.kernel_cache.entries));
    line_reader_clear(&reader);
    fd_close(&ends[0]);
    return 0;
}
