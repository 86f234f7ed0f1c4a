/* In a build without CUDA the engine takes no file, so it is never opened. */
#include "kernels/engines/engine.h"
#include "kernels/engines/nvjpeg/nvjpeg.h"

enum status nvjpeg_find(struct nvjpeg_version *version, struct error *error)
{
    *version = (struct nvjpeg_version){0};
    return failure(error, STATUS_UNSUPPORTED, "this build has no CUDA");
}

static bool takes(const struct backend *backend, const struct engine_settings *settings,
                  const struct image_header *header)
{
    (void)backend, (void)settings, (void)header;
    return false;
}

static enum status open_engine(struct backend *backend, const struct engine_settings *settings,
                               struct engine **engine, struct error *error)
{
    struct nvjpeg_version version;

    (void)backend, (void)settings, (void)engine;
    return nvjpeg_find(&version, error);
}

const struct engine_kind nvjpeg_engine = {.name = "nvjpeg", .takes = takes, .open = open_engine};
