/* The public calls for resident buffers. The library keeps nothing about a buffer: the program has
 * its handle, and the daemon knows the rest. */
#include "client/lib/control.h"
#include "client/lib/errors.h"
#include "client/lib/old_daemon.h"
#include "proto/bounds.h"

#include <string.h>

/* A copy goes in rounds of several chunks. That keeps the staging region small, and one chunk is
 * staged while another is transferred. */
#define CHUNK_BYTES (4 * MIB)
#define ROUND_CHUNKS 8U

static int allocate(cubatch *gpu, uint64_t size, bool is_lendable, cubatch_buffer *buffer)
{
    struct error *error = last_error();
    cJSON *result = NULL;

    if (buffer)
        *buffer = 0;
    if (connection_check(gpu, buffer, error) ||
        (is_lendable && old_daemon_check_lending(gpu, error)))
        return error_status(error);

    cJSON *request = control_request_with_number("allocate", "size", size);
    if (is_lendable)
        request = json_keep_if(request, json_add_bool(request, "lendable", true));
    if (control_call(gpu, request, NULL, &result, NULL, error))
        return error_status(error);

    bool failed = json_get_u64(result, "handle", true, buffer, error);
    cJSON_Delete(result);
    return failed ? failure(error, STATUS_PROTOCOL, "the daemon gave the buffer no handle")
                  : STATUS_OK;
}

int cubatch_buffer_alloc(cubatch *gpu, uint64_t size, cubatch_buffer *buffer)
{
    return allocate(gpu, size, false, buffer);
}

int cubatch_buffer_alloc_lendable(cubatch *gpu, uint64_t size, cubatch_buffer *buffer)
{
    return allocate(gpu, size, true, buffer);
}

int cubatch_buffer_free(cubatch *gpu, cubatch_buffer buffer)
{
    struct error *error = last_error();

    if (connection_check(gpu, true, error) ||
        (buffer &&
         control_call(gpu, control_request_with_handle("free", buffer), NULL, NULL, NULL, error)))
        return error_status(error);
    return STATUS_OK;
}

int cubatch_buffer_locate(cubatch *gpu, cubatch_buffer buffer, int *place)
{
    static const char *const names[] = {[CUBATCH_DEAD] = "dead",
                                        [CUBATCH_UNUSED] = "unused",
                                        [CUBATCH_ON_DEVICE] = "device",
                                        [CUBATCH_SPILLED] = "host",
                                        [CUBATCH_BUFFER_LOST] = "lost"};
    struct error *error = last_error();
    cJSON *result = NULL;
    int found = CUBATCH_BUFFER_LOST;

    if (connection_check(gpu, place, error) ||
        control_call(gpu, control_request_with_handle("locate", buffer), NULL, &result, NULL,
                     error))
        return error_status(error);

    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(result, "place"));
    while (found >= 0 && (!name || strcmp(names[found], name) != 0))
        found--;
    cJSON_Delete(result);
    if (found < 0)
        return failure(error, STATUS_PROTOCOL,
                       "the daemon names a place that this library does not know");
    *place = found;
    return STATUS_OK;
}

/* Exactly one of `from` and `to` is the program's memory. The other is NULL, and stands for the
 * buffer. */
static int copy(cubatch *gpu, cubatch_buffer buffer, uint64_t offset, const uint8_t *from,
                uint8_t *to, uint64_t size)
{
    struct cubatch_job jobs[ROUND_CHUNKS];
    struct cubatch_result results[ROUND_CHUNKS];
    struct error *error = last_error();

    if (connection_check(gpu, from || to || size == 0, error))
        return error_status(error);
    if (buffer == 0 || offset > UINT64_MAX - size)
        return failure(error, buffer ? STATUS_BAD_RANGE : STATUS_BAD_HANDLE,
                       "the copy is not inside any buffer");

    /* The first job is an empty copy at the end of the range. If the range or the handle is bad,
     * that job fails and nothing changes. It also makes the chunks wait for the connection's
     * earlier jobs. */
    jobs[0] = (struct cubatch_job){.flags = CUBATCH_COPY | CUBATCH_AFTER_EARLIER,
                                   .input = {{.buffer = buffer, .offset = offset + size}}};
    int status = cubatch_run_many(gpu, NULL, jobs, 1, results);

    for (uint64_t done = 0; done < size && !status;) {
        size_t count = 0;

        for (; count < ROUND_CHUNKS && done < size; done += jobs[count++].output.size) {
            const uint64_t chunk = min_u64(CHUNK_BYTES, size - done);
            struct cubatch_job *job = &jobs[count];

            *job = (struct cubatch_job){.flags = CUBATCH_COPY};
            job->input[0] = from ? (struct cubatch_input){.data = from + done, .size = chunk}
                                 : (struct cubatch_input){
                                       .buffer = buffer, .offset = offset + done, .size = chunk};
            job->output = to ? (struct cubatch_output){.data = to + done, .size = chunk}
                             : (struct cubatch_output){
                                   .buffer = buffer, .offset = offset + done, .size = chunk};
        }
        status = cubatch_run_many(gpu, NULL, jobs, count, results);
    }
    return status;
}

int cubatch_buffer_upload(cubatch *gpu, cubatch_buffer buffer, uint64_t offset, const void *data,
                          uint64_t size)
{
    return copy(gpu, buffer, offset, data, NULL, size);
}

int cubatch_buffer_download(cubatch *gpu, cubatch_buffer buffer, uint64_t offset, void *data,
                            uint64_t size)
{
    return copy(gpu, buffer, offset, NULL, data, size);
}
