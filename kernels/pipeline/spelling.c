#include "kernels/pipeline/spelling.h"

#include "proto/bounds.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define WORD_MAX 24U
#define LETTERS "abcdefghijklmnopqrstuvwxyz"

/* Letters added, dropped, changed, or exchanged with a neighbour. */
static uint64_t count_edits(const char *typed, size_t length, const char *word, size_t word_length)
{
    uint64_t edits[WORD_MAX + 1][WORD_MAX + 1] = {0};

    for (size_t i = 0; i <= length; i++) {
        for (size_t j = 0; j <= word_length; j++) {
            const int letter = i ? tolower((unsigned char)typed[i - 1]) : 0;

            edits[i][j] = !i || !j ? i + j
                                   : min_u64(min_u64(edits[i - 1][j], edits[i][j - 1]) + 1,
                                             edits[i - 1][j - 1] + (letter != word[j - 1]));
            if (i > 1 && j > 1 && letter == word[j - 2] &&
                tolower((unsigned char)typed[i - 2]) == word[j - 1])
                edits[i][j] = min_u64(edits[i][j], edits[i - 2][j - 2] + 1);
        }
    }
    return edits[length][word_length];
}

void spelling_suggest(const char *typed, size_t length, const char *words,
                      char suggestion[SUGGESTION_BYTES])
{
    uint64_t best = UINT64_MAX;

    *suggestion = '\0';
    length = min_u64(length, WORD_MAX);
    for (size_t count = 0; *(words += strcspn(words, LETTERS)); words += count) {
        count = strspn(words, LETTERS "0123456789-");
        if (count < 3 || count > WORD_MAX)
            continue;
        const uint64_t edits = count_edits(typed, length, words, count);
        const size_t shared = min_u64(length, count);
        const bool is_near = edits <= max_u64(length, count) / 3 ||
                             (shared >= 3 && strncasecmp(typed, words, shared) == 0);

        if (is_near && edits && edits < best) {
            best = edits;
            (void)snprintf(suggestion, SUGGESTION_BYTES, "; did you mean %.*s?", (int)count, words);
        }
    }
}
