#include "client/cli/formats/stack.h"

#include "client/cli/stop.h"

#include <string.h>

bool stack_create(struct stack *stack, const char *path, uint64_t rows, struct problem *problem)
{
    *stack = (struct stack){.rows = rows, .lock = PTHREAD_MUTEX_INITIALIZER};
    return outfile_create(&stack->file, path, true, problem);
}

/* The file can no longer be completed, so the other inputs' work would be wasted. */
static bool stop_run(const struct problem *problem)
{
    if (stop_request())
        print_error("%s", problem->text);
    return false;
}

static bool write_header(struct stack *stack, const char *name, const struct array *row,
                         struct problem *problem)
{
    struct array whole = {
        .kind = row->kind, .item_bytes = row->item_bytes, .rank = row->rank + 1, {stack->rows}};

    if (row->rank == NPY_RANK_MAX)
        return fail(problem, "cannot stack %s: it has %u axes, and NumPy allows no more", name,
                    NPY_RANK_MAX);
    memcpy(whole.shape + 1, row->shape, row->rank * sizeof row->shape[0]);
    if (array_bytes(&whole) == UINT64_MAX)
        return fail(problem, "cannot write %s: it would be larger than any disk", stack->file.path);
    if (!npy_write_header(&stack->file, &whole, problem))
        return false;
    stack->header_bytes = stack->file.written;
    stack->first_name = name;
    stack->row = *row;
    return true;
}

static bool check_shape(const struct stack *stack, const char *name, const struct array *row,
                        struct problem *problem)
{
    const struct array *first = &stack->row;
    char texts[2][ARRAY_TEXT_BYTES];

    return (row->kind == first->kind && row->item_bytes == first->item_bytes &&
            row->rank == first->rank &&
            memcmp(row->shape, first->shape, row->rank * sizeof row->shape[0]) == 0) ||
           fail(problem,
                "cannot stack %s, which gives %s, with %s, which gives %s: make the results alike, "
                "as convert=rgb,resize=224x224 does for images, or leave out --stack",
                name, array_describe(row, texts[0]), stack->first_name,
                array_describe(first, texts[1]));
}

bool stack_admit(struct stack *stack, const char *name, const struct array *row,
                 struct problem *problem)
{
    pthread_mutex_lock(&stack->lock);
    const bool admitted = stack->first_name ? check_shape(stack, name, row, problem)
                                            : write_header(stack, name, row, problem);
    pthread_mutex_unlock(&stack->lock);
    return admitted || stop_run(problem);
}

bool stack_write(struct stack *stack, uint64_t row, uint64_t offset, const void *data, size_t size,
                 struct problem *problem)
{
    const uint64_t position = stack->header_bytes + row * array_bytes(&stack->row) + offset;

    return outfile_write_at(&stack->file, position, data, size, problem) || stop_run(problem);
}

bool stack_commit(struct stack *stack, struct problem *problem)
{
    return outfile_commit(&stack->file, problem);
}

void stack_close(struct stack *stack)
{
    outfile_close(&stack->file);
    pthread_mutex_destroy(&stack->lock);
}
