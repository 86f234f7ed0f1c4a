#include "daemon/supervisor/commands/dispatch.h"

#include "daemon/supervisor/commands/commands.h"
#include "daemon/supervisor/commands/inline_run.h"
#include "daemon/supervisor/commands/load_model.h"
#include "daemon/supervisor/commands/pipeline_models.h"
#include "daemon/supervisor/commands/reply.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Takes a request whose command has returned. `error` is NULL if that succeeded. */
static void conclude(struct caller *caller, cJSON *request, const struct error *error)
{
    if (error && error->status == STATUS_MUST_WAIT) {
        caller->waiting_request = request;
        return;
    }
    model_holds_clear(&caller->models.held);
    caller->models.trials = 0;
    if (error)
        reply_fail(caller, error);
    cJSON_Delete(request);
}

static void resume(struct caller *caller, const struct error *error)
{
    cJSON *request = caller->waiting_request;
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(request, "cmd"));
    struct error next;

    caller->waiting_request = NULL;
    if (!error && command_find(name)->call(caller, request, &next))
        error = &next;
    conclude(caller, request, error);
}

void dispatch_add_caller(struct caller *caller)
{
    struct command_context *context = caller->context;

    caller->id = ++context->last_caller_id;
    list_init(&caller->kernel_waiter.link);
    list_init(&caller->models.waiter.link);
    caller->resume = resume;
    list_init(&caller->link);
    list_append(&context->callers, &caller->link);
    context->caller_count++;
}

void dispatch_remove_caller(struct caller *caller)
{
    list_remove(&caller->link);
    caller->context->caller_count--;
    kernel_cache_cancel(&caller->kernel_waiter);
    list_remove(&caller->models.waiter.link);
    model_holds_clear(&caller->models.held);
    load_model_unload_all(caller);
    cJSON_Delete(caller->waiting_request);
    caller->waiting_request = NULL;
    if (caller->session)
        session_close(caller->session);
    inline_run_close(caller->inline_run);
    wire_fds_close(&caller->reply.fds);
    cJSON_Delete(caller->reply.id);
    cJSON_Delete(caller->reply.result);
    caller->reply = (struct reply){0};
}

static enum status check_keys(const struct command *command, const cJSON *request,
                              struct error *error)
{
    for (const cJSON *item = request->child; item; item = item->next) {
        bool known = strcmp(item->string, "id") == 0 || strcmp(item->string, "cmd") == 0;

        for (const char *const *key = command->keys; *key && !known; key++)
            known = strcmp(item->string, *key) == 0;
        if (!known)
            return failure(error, STATUS_BAD_REQUEST, "%s has no key \"%.64s\"", command->name,
                           item->string);
    }
    return STATUS_OK;
}

static enum status keep_id(struct reply *reply, const cJSON *request, struct error *error)
{
    const cJSON *id = cJSON_GetObjectItemCaseSensitive(request, "id");
    char digits[32];

    if (!id)
        return STATUS_OK;
    if (cJSON_IsNumber(id) && fabs(id->valuedouble) <= (double)JSON_INTEGER_MAX) {
        /* cJSON would round an integer of 16 digits. */
        (void)snprintf(digits, sizeof digits, "%.17g", id->valuedouble);
        reply->id = cJSON_CreateRaw(digits);
    } else if ((cJSON_IsString(id) && strlen(id->valuestring) <= ID_BYTES_MAX) ||
               cJSON_IsNull(id)) {
        reply->id = cJSON_Duplicate(id, false);
    } else {
        return failure(error, STATUS_BAD_REQUEST,
                       "\"id\" must be a string of up to %u bytes, or a number below 2^53",
                       ID_BYTES_MAX);
    }
    return reply->id ? STATUS_OK : failure_memory(error);
}

static enum status run_command(struct caller *caller, const cJSON *request, struct error *error)
{
    const char *name = "";

    if (keep_id(&caller->reply, request, error) ||
        json_get_string(request, "cmd", true, &name, error))
        return error_status(error);

    const struct command *command = command_find(name);
    if (caller_is_guest(caller) && !(command && (command->flags & COMMAND_WORKS_FOR_GUEST))) {
        *error = caller->refusal;
        return error_status(error);
    }
    if (!command)
        return failure(error, STATUS_BAD_REQUEST, "unknown command \"%.64s\"; try run or status",
                       name);
    if (check_keys(command, request, error))
        return error_status(error);
    if (caller->context->lifecycle->draining && !(command->flags & COMMAND_WORKS_IN_DRAIN))
        return failure(error, STATUS_DISCONNECTED, "the daemon is stopping");
    if (command->flags & COMMAND_CHANGES_SESSION) {
        if (!caller->session && !(command->flags & COMMAND_WORKS_WITHOUT_RING))
            return failure(error, STATUS_BAD_REQUEST, "%s needs a ring: send attach first", name);
        cJSON_Delete(caller->reply.result);
        caller->reply.result = cJSON_CreateObject();
        if (!caller->reply.result)
            return failure_memory(error);
    }
    return command->call(caller, request, error);
}

void dispatch_line(struct caller *caller, const char *line, size_t length)
{
    cJSON *request = NULL;
    struct error error;

    caller->reply.is_pending = true;

    const bool failed =
        json_parse_object(line, length, &request, &error) || run_command(caller, request, &error);
    conclude(caller, request, failed ? &error : NULL);
}
