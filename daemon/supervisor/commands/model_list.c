#include "daemon/supervisor/commands/model_list.h"

#include "proto/util/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These keep a reply within JSON_VALUES_MAX. A status also has a row for each user. */
#define LIST_VALUES_MAX (JSON_VALUES_MAX - 64)
#define STATUS_VALUES_MAX (JSON_VALUES_MAX / 2)

#define COUNTERS(X)                                                                                \
    X(loads) X(items) X(batches) X(largest_batch) X(batch_limit) X(halvings) X(running_us)

struct listing {
    cJSON *rows;
    size_t values_left;
    uint64_t others; /* This many rows did not fit. */
    bool complete;
};

/* A model's author chose its names, and they may hold any bytes. */
static bool add_name(cJSON *parent, const char *key, const char *name, size_t length_max)
{
    char printable[MESSAGE_BYTES];

    (void)snprintf(printable, sizeof printable, "%.*s", (int)length_max, name);
    utf8_make_printable(printable);
    return json_add_string(parent, key, printable);
}

static bool add_null(cJSON *parent, const char *key)
{
    return json_add(parent, key, cJSON_CreateNull());
}

static bool add_dimension(cJSON *shape, const struct model_signature *signature, int64_t dimension)
{
    if (dimension >= 0)
        return json_add_i64(shape, NULL, dimension);
    if (dimension == DIMENSION_UNNAMED || DIMENSION_SYMBOL - dimension >= MODEL_SYMBOLS_MAX)
        return add_null(shape, NULL);
    return add_name(shape, NULL, signature->symbols[DIMENSION_SYMBOL - dimension],
                    MODEL_SYMBOL_BYTES);
}

static cJSON *describe_port(const struct model_signature *signature, const struct model_port *port)
{
    cJSON *object = cJSON_CreateObject();
    bool complete =
        add_name(object, "name", port->name, MODEL_PORT_NAME_MAX) &&
        (port->type < TYPE_COUNT ? json_add_string(object, "type", type_infos[port->type].name)
                                 : add_null(object, "type"));

    if (port->rank > RANK_MAX)
        return json_keep_if(object, complete && add_null(object, "shape"));

    cJSON *shape = cJSON_AddArrayToObject(object, "shape");
    for (unsigned i = 0; i < port->rank && complete; i++)
        complete = add_dimension(shape, signature, port->dimensions[i]);
    return json_keep_if(object, complete && shape);
}

bool model_list_add_ports(cJSON *object, const struct cached_model *model)
{
    if (!model || !model_is_known(model))
        return add_null(object, "inputs") && add_null(object, "outputs");

    const struct model_signature *signature = &model->info->facts.signature;
    cJSON *inputs = cJSON_AddArrayToObject(object, "inputs");
    cJSON *outputs = cJSON_AddArrayToObject(object, "outputs");
    bool complete = inputs && outputs;

    for (unsigned i = 0; i < signature->input_count && complete; i++)
        complete = json_add(inputs, NULL, describe_port(signature, &signature->inputs[i]));
    for (unsigned i = 0; i < signature->output_count && complete; i++)
        complete = json_add(outputs, NULL, describe_port(signature, &signature->outputs[i]));
    return complete;
}

static bool add_placement(cJSON *row, const struct cached_model *model)
{
    static const struct model_placement unknown;
    const struct model_placement *placement =
        model && model_is_known(model) ? &model->info->placement : &unknown;
    bool complete = json_add_u64(row, "cpu_node_count", placement->cpu_node_count);
    cJSON *nodes = cJSON_AddArrayToObject(row, "cpu_nodes");
    const char *end = NULL;

    for (const char *line = placement->cpu_nodes; complete && (end = strchr(line, '\n'));
         line = end + 1)
        complete = add_name(nodes, NULL, line, (size_t)(end - line));
    return complete && nodes;
}

static bool add_counters(cJSON *row, const struct cached_model *model)
{
    static const struct model_counters zeros;
    const struct model_counters *counters = model ? &model->info->counters : &zeros;
    bool complete = json_add_bool(row, "loaded", counter_get(&counters->is_loaded)) &&
                    json_add_u64(row, "memory_bytes", counter_get(&counters->bytes));

#define X(name) complete = complete && json_add_u64(row, #name, counter_get(&counters->name));
    COUNTERS(X)
#undef X

    cJSON *sizes = cJSON_AddArrayToObject(row, "batch_sizes");
    for (unsigned i = 0; i < MODEL_BATCH_BUCKETS && complete; i++)
        complete = json_add_u64(sizes, NULL, counter_get(&counters->sizes[i]));
    return complete;
}

// NOLINTNEXTLINE(misc-no-recursion): a row is four levels deep
static size_t count_values(const cJSON *value)
{
    size_t count = 1;

    for (const cJSON *child = value->child; child; child = child->next)
        count += count_values(child);
    return count;
}

/* `model` is NULL for one of the operator's that has not been read, whose size is `size`. */
static void add_row(struct listing *listing, const char *name, bool is_from_folder,
                    const struct cached_model *model, uint64_t size)
{
    if (listing->others || !listing->complete) {
        listing->others++;
        return;
    }

    cJSON *row = cJSON_CreateObject();
    listing->complete = add_name(row, "name", name, MODEL_NAME_MAX) &&
                        (model ? json_add_u64(row, "id", model->id) : add_null(row, "id")) &&
                        json_add_string(row, "source", is_from_folder ? "operator" : "client") &&
                        json_add_u64(row, "file_bytes", model ? model->file->bundle.bytes : size) &&
                        model_list_add_ports(row, model) && add_counters(row, model) &&
                        add_placement(row, model);
    if (listing->complete && count_values(row) <= listing->values_left) {
        listing->values_left -= count_values(row);
        listing->complete = json_add(listing->rows, NULL, row);
    } else {
        listing->others++;
        cJSON_Delete(row);
    }
}

/* Returns the use under which the asker sees a model, or NULL if they may not see it. */
static const struct model_use *visible_use(const struct caller *asker,
                                           const struct cached_model *model)
{
    const bool sees_all = caller_is_operator(asker);
    const struct model_use *last = &model->last_use;
    const struct model_use *found = NULL;

    list_for_each (node, &model->holds) {
        const struct model_use *use = &container_of(node, struct model_hold, link)->use;

        if (use->uid == asker->user->uid)
            return use;
        if (!found && (sees_all || use->is_from_folder))
            found = use;
    }
    if (list_is_empty(&model->holds) && *last->name && model_is_known(model) &&
        (sees_all || last->is_from_folder || last->uid == asker->user->uid))
        found = last;
    return found;
}

/* The models that are in the cache come first. */
static bool add_rows(cJSON *object, const char *key, const struct caller *asker, size_t values_max)
{
    struct listing listing = {cJSON_AddArrayToObject(object, key), values_max, 0, true};
    struct folder_model *files = NULL;
    size_t count = 0;
    struct error error;
    const enum status unread =
        model_folder_list(asker->context->model_folder, &files, &count, &error);

    list_for_each (node, &asker->context->model_cache->entries) {
        const struct cached_model *model = container_of(node, struct cached_model, link);
        const struct model_use *use = visible_use(asker, model);

        for (size_t i = 0; i < count; i++) {
            if (files[i].cached == model) {
                add_row(&listing, files[i].name, true, model, 0);
                use = NULL;
            }
        }
        if (use)
            add_row(&listing, use->name, use->is_from_folder, model, 0);
    }
    for (size_t i = 0; i < count; i++)
        if (!files[i].cached)
            add_row(&listing, files[i].name, true, NULL, files[i].size);
    free(files);
    return listing.rows && listing.complete && json_add_u64(object, "others", listing.others) &&
           (unread ? json_add_string(object, "folder_error", error.message)
                   : add_null(object, "folder_error"));
}

cJSON *model_list(const struct caller *asker)
{
    cJSON *result = cJSON_CreateObject();

    return json_keep_if(result, add_rows(result, "models", asker, LIST_VALUES_MAX));
}

cJSON *model_list_status(const struct caller *asker)
{
    cJSON *totals = cJSON_CreateObject();
    uint64_t count = 0;
    uint64_t idle = 0;
    uint64_t loaded = 0;
    uint64_t file_bytes = 0;
    uint64_t memory_bytes = 0;

    list_for_each (node, &asker->context->model_cache->entries) {
        const struct cached_model *model = container_of(node, struct cached_model, link);

        count++;
        idle += !model->references;
        loaded += counter_get(&model->info->counters.is_loaded) != 0;
        file_bytes += model->file->bundle.bytes;
        memory_bytes += counter_get(&model->info->counters.bytes);
    }
    return json_keep_if(totals, json_add_u64(totals, "count", count) &&
                                    json_add_u64(totals, "idle", idle) &&
                                    json_add_u64(totals, "loaded", loaded) &&
                                    json_add_u64(totals, "file_bytes", file_bytes) &&
                                    json_add_u64(totals, "memory_bytes", memory_bytes) &&
                                    add_rows(totals, "list", asker, STATUS_VALUES_MAX));
}
