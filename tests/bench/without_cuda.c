/* In a build without CUDA no case gets as far as these. */
#include "tests/bench/loads.h"
#include "tests/bench/nvjpeg.h"
#include "tests/bench/steps.h"

#define ABSENT(name)                                                                               \
    bool name(struct member *member, const void *context)                                          \
    {                                                                                              \
        (void)member, (void)context;                                                               \
        return load_failed(#name, "this build has no CUDA");                                       \
    }

#ifndef CUBATCH_HAVE_CUDA
ABSENT(load_small_direct)
ABSENT(load_npp)
ABSENT(load_npp_step)
ABSENT(load_cub)
ABSENT(load_link)
ABSENT(load_device_copy)
ABSENT(load_device_read)
ABSENT(load_launch)

double nvjpeg_ceiling(const struct jpeg_files *files, bool uses_hardware, double seconds)
{
    (void)files, (void)uses_hardware, (void)seconds;
    (void)load_failed("nvJPEG", "this build has no CUDA");
    return 0;
}

bool npp_is_installed(void)
{
    return false;
}
#endif
