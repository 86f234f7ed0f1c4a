#include "kernels/compiler/compile.h"

#include "kernels/compiler/cubin.h"
#include "kernels/compiler/toolkit.h"

#include <stdio.h>
#include <string.h>

#define FATBIN_MAGIC "\x50\xED\x55\xBA"

enum language {
    LANGUAGE_SOURCE,
    LANGUAGE_PTX,
    LANGUAGE_CUBIN,
};

enum status compile_check_option(const char *option, struct error *error)
{
    /* An option that ends in = takes a value. */
    static const char *const allowed[] = {
        "std=",           "use_fast_math", "fmad=",         "ftz=",
        "prec-div=",      "prec-sqrt=",    "maxrregcount=", "restrict",
        "default-device", "device-int128", "diag-suppress="};
    const char *name = option + min_u64(strspn(option, "-"), 2);

    if ((strncmp(option, "-D", 2) == 0 || strncmp(option, "-U", 2) == 0) && option[2])
        return STATUS_OK;
    for (size_t i = 0; name != option && i < sizeof allowed / sizeof allowed[0]; i++) {
        const size_t length = strlen(allowed[i]);

        if (strncmp(name, allowed[i], length) == 0 &&
            (allowed[i][length - 1] == '=' ? !strpbrk(name, " \t\n") : !name[length]))
            return STATUS_OK;
    }
    return failure(error, STATUS_BAD_REQUEST,
                   "the option \"%.40s\" is not allowed; there are -DNAME, -UNAME, --std=, "
                   "--use_fast_math, --fmad=, --ftz=, --prec-div=, --prec-sqrt=, --maxrregcount=, "
                   "-restrict, -default-device, --device-int128 and --diag-suppress=",
                   option);
}

static const char *skip_comments(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n");

        const char *end = strncmp(text, "/*", 2) == 0 ? strstr(text + 2, "*/") : NULL;
        if (end)
            text = end + 2;
        else if (strncmp(text, "//", 2) == 0)
            text += strcspn(text, "\n");
        else
            return text;
    }
}

static enum language language_of(const struct compilation *work)
{
    if (cubin_has_magic(work->code, work->size))
        return LANGUAGE_CUBIN;
    return strncmp(skip_comments((const char *)work->code), ".version", strlen(".version")) == 0
               ? LANGUAGE_PTX
               : LANGUAGE_SOURCE;
}

enum status compile_prepare(struct compilation *work, struct error *error)
{
    const enum language language = language_of(work);
    const size_t length = strlen((const char *)work->code);

    if (language != LANGUAGE_SOURCE && (work->option_count || work->headers.count))
        return failure(error, STATUS_BAD_REQUEST,
                       "options and headers are for source, and this is %s",
                       language == LANGUAGE_PTX ? "PTX" : "a cubin");
    if (language == LANGUAGE_CUBIN)
        return STATUS_OK;
    if (strncmp((const char *)work->code, FATBIN_MAGIC, strlen(FATBIN_MAGIC)) == 0)
        return failure(error, STATUS_BAD_KERNEL, "the code is a fatbin: build a cubin or PTX");
    /* A client may send a C string together with its final NUL. */
    if (length + 1 < work->size)
        return failure(error, STATUS_BAD_KERNEL,
                       "the code is not a cubin, and not text: byte %zu is a NUL", length);
    work->size = length;
    return language == LANGUAGE_PTX ? ptx_prepare(error) : nvrtc_prepare(work, error);
}

void compile_run(const struct compilation *work, struct compiled *result, const uint8_t **image)
{
    const enum language language = language_of(work);
    const char *symbol = work->function;
    enum status status = STATUS_OK;

    *image = work->code;
    result->image_size = work->size;
    if (language == LANGUAGE_SOURCE)
        status = nvrtc_compile(work, result, image, &symbol);
    else if (language == LANGUAGE_PTX)
        status = ptx_compile(work, result, image);
    if (!status)
        status = cubin_find_kernel(*image, result->image_size, symbol, &result->signature,
                                   result->symbol, &result->error);
    if (!status && *work->function)
        (void)snprintf(result->signature.name, sizeof result->signature.name, "%s", work->function);
    result->error.status = status;
}
