/* The daemon may have room for fewer decoders than the run has video files. A file that is refused
 * one then waits for another file to finish. */
#ifndef CLIENT_CLI_COMMANDS_RUN_DECODERS_H
#define CLIENT_CLI_COMMANDS_RUN_DECODERS_H

#include <stdbool.h>
#include <stdint.h>

/* One file's try for a decoder. */
struct decoder_claim {
    bool was_alone;
    uint64_t tries; /* This many had been made in the whole run, with this one. */
};

void decoders_enter(struct decoder_claim *claim);

/* Waits until another try is worth making. Returns false if no other file was in the way. */
bool decoders_wait(struct decoder_claim *claim);
void decoders_leave(void);

#endif
