#include "daemon/ipc/channel.h"

#include <string.h>

void message_set_text(struct message *message, const char *text)
{
    size_t length = strnlen(text, sizeof message->text - 1);

    memcpy(message->text, text, length);
    message->text[length] = '\0';
}

ssize_t channel_send(int channel, const struct message *message, const struct wire_fds *fds,
                     int flags)
{
    return wire_send(channel, message, offsetof(struct message, text) + strlen(message->text), fds,
                     flags);
}

ssize_t channel_receive(int channel, struct message *message, struct wire_fds *fds, int flags)
{
    *message = (struct message){0};
    *fds = (struct wire_fds){0};
    return wire_receive(channel, message, offsetof(struct message, text) + PIPELINE_TEXT_MAX, fds,
                        flags);
}
