/* Pretend models for the world of world.h. Each call of the engine lasts until the test ends it. */
#ifndef TESTS_SUPPORT_FAKE_MODELS_H
#define TESTS_SUPPORT_FAKE_MODELS_H

#include "tests/support/world.h"

#define FAKE_MODELS 3U

/* Each takes bytes of any length. It is the client's pipeline for WORK_OWN + its index. */
extern struct fake_model {
    struct model *model;
    uint64_t weight_bytes;
    uint64_t growth;        /* the memory for each byte of a batch's inputs */
    uint64_t item_ns;       /* A batch takes this for each item, and as much again. */
    bool hides_its_output;  /* Its signature does not give the output's size. */
    enum status load_fails; /* These make each such call fail. */
    enum status trial_fails;
    const uint8_t *poison; /* A batch fails if it has the item with this input. */
    uint64_t held_bytes;
    unsigned trials;
    _Atomic bool is_interrupted;
} fake_models[FAKE_MODELS];

/* This starts the world too. Client i belongs to user i. */
void fake_models_start(struct memory_limits limits);

/* Asks for the model's signature, and runs until it is known. Returns the request's status. */
enum status fake_models_load(unsigned index);

/* Ends that lane's call, if it has one. The scheduler hears of it in the next turn. */
void fake_models_end_call(unsigned lane);

/* Ends every call and batch, and lets a turn pass. */
void fake_models_turn(void);

void fake_models_run_to_the_end(void);

/* A cmocka teardown. */
int fake_models_stop(void **state);

#endif
