#include "tests/support/mischief.h"

const char mischief_source[] =
    "#include <cubatch_kernel.h>\n"
    "#include <stdint.h>\n"
    "__device__ uint64_t now_ns()\n"
    "{\n"
    "    uint64_t ns;\n"
    "    asm volatile(\"mov.u64 %0, %%globaltimer;\" : \"=l\"(ns));\n"
    "    return ns;\n"
    "}\n"
    "__device__ void misbehave(uint32_t mischief, uint32_t ms)\n"
    "{\n"
    "    if (mischief == 1)\n"
    "        __trap();\n"
    "    if (mischief == 2)\n"
    "        *(volatile int *)(uintptr_t)(8 * ms + 8) = 1;\n"
    "    for (uint64_t end = now_ns() + min(ms, 5000U) * 1000000UL; mischief == 3 && now_ns() < "
    "end;)\n"
    "        __nanosleep(1000);\n"
    "}\n"
    "__global__ void act(const uint8_t *in, uint8_t *out, uint64_t size, uint32_t mischief, "
    "uint32_t ms)\n"
    "{\n"
    "    for (uint64_t i = threadIdx.x; i < size; i += blockDim.x)\n"
    "        out[i] = in[i] + 1;\n"
    "    __threadfence_system();\n"
    "    misbehave(mischief, ms);\n"
    "}\n"
    "__global__ void shift(cubatch_batch batch)\n"
    "{\n"
    "    const cubatch_item &item = cubatch_find_item(batch);\n"
    "    for (auto i = cubatch_index(item); i < item.in.size; i += cubatch_stride(item))\n"
    "        item.out.data[i] = item.in.data[i] + (int)item.arguments[0];\n"
    "    if (item.in.size && item.in.data[0] == 0xFF)\n"
    "        misbehave(item.arguments[1], item.arguments[2]);\n"
    "}\n";

struct cubatch_job act_job(struct act *act, cubatch_kernel kernel, struct cubatch_argument in,
                           struct cubatch_argument out, enum mischief mischief, uint32_t ms)
{
    in.kind = CUBATCH_IN;
    out.kind = CUBATCH_OUT;
    *act = (struct act){mischief,
                        ms,
                        in.size,
                        {in,
                         out,
                         {.data = &act->size, .size = sizeof act->size},
                         {.data = &act->mischief, .size = sizeof act->mischief},
                         {.data = &act->ms, .size = sizeof act->ms}},
                        {.kernel = kernel,
                         .grid = {1},
                         .block = {256},
                         .argument_count = 5,
                         .arguments = act->arguments}};
    return (struct cubatch_job){.launch = &act->launch};
}
