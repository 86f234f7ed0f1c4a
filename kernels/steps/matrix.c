#include "kernels/steps/matrix.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Returns the end of the last number, or NULL. A comma can be here only in a job's parameter. */
static const char *read_numbers(const char *text, double numbers[MATRIX_NUMBERS])
{
    for (unsigned i = 0; i < MATRIX_NUMBERS; i++) {
        char *end = NULL;

        text += i ? strspn(text, " \t\r\n") : 0;
        if (i && *text != '/' && *text != ',')
            return NULL;
        text += i > 0;
        numbers[i] = strtod(text, &end);
        if (end == text || !isfinite(numbers[i]))
            return NULL;
        text = end;
    }
    return text;
}

/* Returns false if there is no inverse that doubles can hold. */
static bool invert(const double m[MATRIX_NUMBERS], double inverse[MATRIX_NUMBERS])
{
    const double determinant = m[0] * m[4] - m[1] * m[3];
    bool is_finite = true;

    if (!isnormal(determinant))
        return false;
    inverse[0] = m[4] / determinant;
    inverse[1] = -m[1] / determinant;
    inverse[3] = -m[3] / determinant;
    inverse[4] = m[0] / determinant;
    inverse[2] = -(inverse[0] * m[2] + inverse[1] * m[5]);
    inverse[5] = -(inverse[3] * m[2] + inverse[4] * m[5]);
    for (unsigned i = 0; i < MATRIX_NUMBERS; i++)
        is_finite &= isfinite(inverse[i]) != 0;
    return is_finite;
}

enum status matrix_check(const char *text, struct error *error)
{
    double numbers[MATRIX_NUMBERS];
    double inverse[MATRIX_NUMBERS];
    const char *end = read_numbers(text, numbers);

    if (!end || *end)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the matrix must be six finite numbers, as in 1/0/0/0/1/0, not \"%.40s\"",
                       text);
    if (!invert(numbers, inverse))
        return failure(error, STATUS_BAD_PIPELINE,
                       "the matrix \"%.40s\" has no inverse: A x E - B x D must not be 0", text);
    return STATUS_OK;
}

void matrix_read_inverse(const char *text, double inverse[MATRIX_NUMBERS])
{
    double numbers[MATRIX_NUMBERS] = {0};

    (void)read_numbers(text, numbers);
    (void)invert(numbers, inverse);
}
