/* An intrusive circular list. A node that is in no list points at itself. */
#ifndef PROTO_UTIL_LIST_H
#define PROTO_UTIL_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *previous;
    struct list *next;
};

#define container_of(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* The body may remove `node`, but no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `node` is a name being declared
#define list_for_each(node, head)                                                                  \
    for (struct list *node = (head)->next, *node##_next = node->next; node != (head);              \
         node = node##_next, node##_next = node->next)
// NOLINTEND(bugprone-macro-parentheses)

static inline void list_init(struct list *node)
{
    node->previous = node;
    node->next = node;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* If the node is already in a list, it stays where it is. */
static inline void list_append(struct list *head, struct list *node)
{
    if (!list_is_empty(node))
        return;
    node->previous = head->previous;
    node->next = head;
    head->previous->next = node;
    head->previous = node;
}

#endif
