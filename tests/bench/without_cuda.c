/* In a build without CUDA no case gets as far as these. */
#include "tests/bench/loads.h"

#define ABSENT(name)                                                                               \
    bool name(struct member *member, const void *context)                                          \
    {                                                                                              \
        (void)member, (void)context;                                                               \
        return load_failed(#name, "this build has no CUDA");                                       \
    }

#ifndef CUBATCH_HAVE_CUDA
ABSENT(load_small_direct)
ABSENT(load_npp)
ABSENT(load_cub)
ABSENT(load_link)
ABSENT(load_device_copy)
ABSENT(load_device_read)
ABSENT(load_launch)

bool npp_is_installed(void)
{
    return false;
}
#endif
