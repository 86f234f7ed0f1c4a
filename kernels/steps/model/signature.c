#include "kernels/steps/model/signature.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

uint64_t model_array_bytes(const struct model_array *array)
{
    uint64_t bytes = type_infos[array->type].bytes;

    for (unsigned i = 0; i < array->rank; i++)
        bytes *= array->dimensions[i];
    return bytes;
}

const char *model_port_text(const struct model_signature *signature, const struct model_port *port,
                            char text[PORT_TEXT_BYTES])
{
    (void)snprintf(text, PORT_TEXT_BYTES, "%s %s",
                   port->type < TYPE_COUNT ? type_infos[port->type].name : "an unsupported type",
                   port->rank == RANK_UNKNOWN ? "of any shape"
                   : port->rank               ? "("
                                              : "()");
    for (unsigned i = 0; port->rank != RANK_UNKNOWN && i < port->rank; i++) {
        const int64_t size = port->dimensions[i];
        const char *after = i + 1U < port->rank ? ", " : ")";
        const size_t used = strlen(text);

        if (size >= 0)
            (void)snprintf(text + used, PORT_TEXT_BYTES - used, "%" PRId64 "%s", size, after);
        else
            (void)snprintf(text + used, PORT_TEXT_BYTES - used, "%.24s%s",
                           size == DIMENSION_UNNAMED ? "?"
                                                     : signature->symbols[DIMENSION_SYMBOL - size],
                           after);
    }
    return text;
}
