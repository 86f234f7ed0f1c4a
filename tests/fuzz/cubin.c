/* A cubin, as the compiler's process reads it. */
#include "kernels/compiler/cubin.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct signature signature;
    char symbol[SYMBOL_BYTES];
    struct error error;

    if (cubin_find_kernel(data, size, size % 2 ? "k" : "", &signature, symbol, &error)) {
        require_sound(&error);
        return 0;
    }
    require(signature.count <= KERNEL_ARGUMENTS_MAX && signature.bytes <= PARAMETER_BYTES_MAX);
    for (unsigned i = 0; i < signature.count; i++)
        require((uint32_t)signature.offsets[i] + signature.sizes[i] <= signature.bytes);
    return 0;
}
