#ifndef PROTO_UTIL_CLOCK_H
#define PROTO_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NEVER_NS UINT64_MAX

static inline uint64_t clock_now_ns(void)
{
    struct timespec now = {0, 0};

    /* This call fails only for an unknown clock or a bad address. */
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec clock_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

/* A signal may end the sleep early. */
static inline void clock_sleep(uint64_t ns)
{
    const struct timespec time = clock_timespec(ns);

    (void)nanosleep(&time, NULL);
}

/* Tells the processor that the caller is in a spin loop. */
static inline void clock_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
