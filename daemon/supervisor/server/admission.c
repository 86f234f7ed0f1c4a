#include "daemon/supervisor/server/admission.h"

static enum status charge(const struct caller *caller, struct error *error)
{
    const struct command_context *context = caller->context;

    if (context->caller_count - context->guest_count > CONNECTIONS_MAX)
        return failure(error, STATUS_LIMIT, "the daemon has %u connections, which is the limit",
                       CONNECTIONS_MAX);
    if (user_charge(caller->user, QUOTA_CONNECTIONS, 1, error))
        return error_status(error);
    if (user_charge_descriptors(caller->user, 1, error)) {
        user_refund(caller->user, QUOTA_CONNECTIONS, 1);
        return error_status(error);
    }
    return STATUS_OK;
}

void admission_enter(struct caller *caller)
{
    if (charge(caller, &caller->refusal)) {
        caller->context->guest_count++;
        caller->user->guests++;
    }
}

void admission_leave(struct caller *caller)
{
    if (caller_is_guest(caller)) {
        caller->context->guest_count--;
        caller->user->guests--;
    } else {
        user_refund_descriptors(caller->user, 1);
        user_refund(caller->user, QUOTA_CONNECTIONS, 1);
    }
}

struct caller *admission_find_surplus(const struct command_context *context)
{
    struct caller *found = NULL;

    if (context->guest_count <= GUESTS_MAX)
        return NULL;
    list_for_each (node, &context->callers) {
        struct caller *caller = container_of(node, struct caller, link);

        if (caller_is_guest(caller) && (!found || caller->user->guests > found->user->guests))
            found = caller;
    }
    return found;
}
