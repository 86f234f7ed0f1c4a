/* JSON, base64, messages, lines, shapes and extension blocks. */
#include "proto/bounds.h"
#include "proto/extension.h"
#include "proto/format.h"
#include "proto/util/base64.h"
#include "proto/util/json.h"
#include "proto/util/shm.h"
#include "proto/wire.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#include <sys/socket.h>
#include <unistd.h>

static struct error error;

static enum status parse(const char *text, size_t length)
{
    /* A copy with no terminator, so that a sanitizer sees any read past the line. */
    char *exact = memcpy(required(malloc(length + !length)), text, length);
    cJSON *object = NULL;
    enum status status = json_parse_object(exact, length, &object, &error);

    assert_int_equal(object != NULL, status == STATUS_OK);
    cJSON_Delete(object);
    free(exact);
    return status;
}

TEST(json_is_strict)
{
    static const char *const refused[][2] = {
        {"", "unexpected"},
        {"{\"a\":1", "unexpected"},
        {"{\"a\":1} x", "after the value at byte 9"},
        {"{}{}", "after the value"},
        {"[1]", "object"},
        {"{\"a\":1,\"a\":2}", "\"a\" appears twice"},
        {"{\"a\":\"x\\u0000y\"}", "u0000"},
        {"{\"a\":\"x\\uZZZZy\"}", "escape"},
        {"{\"a\":\"\t\"}", "control character"},
        {"{\"a\":\1 1}", "control character"},
        {"{\"a\":\"\xC3\"}", "not UTF-8"},
        {"{\"a\":\"\xC0\xAF\"}", "not UTF-8"},
        {"{\"a\":\"\xED\xA0\x80\"}", "not UTF-8"},
        {"{\"a\":\"\\", "closing quote"},
        {"{\"a\":[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]}", "16 deep"},
    };
    static const char accepted[] =
        " {\"a\":\"\\\\u0000 \\\" [[ \xE2\x82\xAC \\u20aC\",\"A\":[{}]}\r";

    for (size_t i = 0; i < COUNT(refused); i++) {
        assert_int_not_equal(parse(refused[i][0], strlen(refused[i][0])), STATUS_OK);
        assert_contains(error.message, refused[i][1]);
    }
    assert_int_equal(parse(accepted, strlen(accepted)), STATUS_OK);
}

TEST(damaged_json_is_read_or_refused)
{
    static const char original[] =
        "{\"id\":-1.5e3,\"cmd\":\"r\\u00e9n\",\"x\":[true,null,{\"y\":\"\\n\"}]}";
    uint64_t seed = 1;
    unsigned accepted = 0;

    for (int round = 0; round < 20000; round++) {
        char text[sizeof original];

        memcpy(text, original, sizeof text);
        text[random_below(&seed, sizeof text - 1)] = (char)random_next(&seed);
        accepted += !parse(text, round % 4 ? sizeof text - 1 : random_below(&seed, sizeof text));
    }
    assert_in_range(accepted, 100, 10000);
}

TEST(integers_survive_both_ways)
{
    static const char text[] =
        "{\"big\":9007199254740991,\"over\":9007199254740992,\"part\":1.5,\"minus\":-1}";
    cJSON *object = NULL;
    uint64_t value = 0;
    size_t length = 0;

    assert_int_equal(json_parse_object(text, strlen(text), &object, &error), STATUS_OK);
    assert_int_equal(json_get_u64(object, "big", true, &value, &error), STATUS_OK);
    assert_int_equal(value, JSON_INTEGER_MAX);
    for (const cJSON *item = object->child->next; item; item = item->next)
        assert_int_equal(json_get_u64(object, item->string, true, &value, &error),
                         STATUS_BAD_REQUEST);
    assert_int_equal(json_get_u64(object, "BIG", true, &value, &error), STATUS_BAD_REQUEST);
    cJSON_Delete(object);

    object = cJSON_CreateObject();
    assert_true(json_add_u64(object, "n", UINT64_MAX));
    char *line = required(json_print_line(object, &length));
    assert_string_equal(line, "{\"n\":18446744073709551615}\n");
    assert_int_equal(length, strlen(line));
    free(line);
    cJSON_Delete(object);
}

TEST(base64_both_ways)
{
    static const char *const refused[] = {"A", "AQ=A", "AQ===", "A Q==", "AQI==", "=", "AQ-_"};
    uint8_t bytes[40];
    uint8_t decoded[sizeof bytes];
    uint64_t seed = 2;
    size_t size = 0;

    for (size_t length = 0; length <= sizeof bytes; length++) {
        random_fill(&seed, bytes, length);
        char *text = required(base64_encode(bytes, length));

        assert_int_equal(strlen(text) % 4, 0);
        assert_int_equal(base64_decode(text, decoded, &size, &error), STATUS_OK);
        assert_int_equal(size, length);
        assert_memory_equal(decoded, bytes, length);
        free(text);
    }
    assert_int_equal(base64_decode("+/8\r\nB/w", decoded, &size, &error), STATUS_OK);
    assert_int_equal(size, 4);
    assert_memory_equal(decoded, "\xFB\xFF\x01\xFF", 4);
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_int_equal(base64_decode(refused[i], NULL, &size, &error), STATUS_BAD_REQUEST);
}

TEST(a_message_is_one_line_of_utf8_and_keeps_its_cause)
{
    char euros[400] = {0};

    error_format(&error, STATUS_LIMIT, 0, "%s", "a\nb\x1B[0m\xFF\xC3\xA9");
    assert_string_equal(error.message, "a?b?[0m?\xC3\xA9");
    for (size_t i = 0; i + 1 < sizeof euros; i++)
        euros[i] = "\xE2\x82\xAC"[i % 3];
    error_format(&error, STATUS_LIMIT, 0, "x%s", euros);
    assert_string_equal(error.message + MESSAGE_BYTES - 6, "\xE2\x82\xAC??");
    error_format(&error, STATUS_SYSTEM, EACCES, "%s", euros);
    assert_contains(error.message, ": Permission denied");
}

TEST(lines_come_out_whole_however_they_arrive)
{
    static char stream[60000];
    struct line_reader reader = {0};
    uint64_t seed = 3;
    size_t sent = 0;
    size_t checked = 0;
    size_t length = 0;
    int ends[2];

    for (size_t i = 0; i < sizeof stream; i++)
        stream[i] = (char)(i < 20000 && random_below(&seed, 40) == 0 ? '\n' : 'a' + i % 26);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    while (sent < sizeof stream) {
        size_t part = min_u64(1 + random_below(&seed, 700), sizeof stream - sent);

        assert_int_equal(wire_send(ends[0], stream + sent, part, NULL, 0), part);
        sent += part;
        while (line_reader_fill(&reader, ends[1], MSG_DONTWAIT) > 0)
            for (const char *line; (line = line_reader_next(&reader, false, &length));
                 checked += length + 1)
                assert_true(memcmp(line, stream + checked, length) == 0 &&
                            stream[checked + length] == '\n');
    }
    assert_non_null(line_reader_next(&reader, true, &length));
    assert_int_equal(checked + length, sizeof stream);
    assert_null(line_reader_next(&reader, true, &length));
    line_reader_clear(&reader);
    assert_int_equal(close(ends[0]) | close(ends[1]), 0);
}

TEST(chroma_rounds_up)
{
    assert_int_equal(shape_make(FORMAT_I420, 19, 19, 3).size, 561);
    assert_int_equal(shape_make(FORMAT_NV12, 19, 19, 3).size, 561);
    assert_int_equal(shape_make(FORMAT_I422, 19, 19, 3).size, 741);
    assert_int_equal(shape_make(FORMAT_I444, 1, 1, 3).size, 3);
    assert_int_equal(shape_make(FORMAT_TENSOR_F32, DIMENSION_MAX, DIMENSION_MAX, 3).size,
                     UINT64_C(12) << 40);
    assert_int_equal(plane_extent((struct plane){10, 3}, 16), 42);
    assert_int_equal(plane_extent((struct plane){10, 3}, UINT64_MAX / 2), UINT64_MAX);
}

static struct extension random_extension(uint64_t *seed)
{
    static char sets[64];
    struct extension extension = {.has_array = random_below(seed, 2),
                                  .stack = random_below(seed, 4),
                                  .output_count = random_below(seed, PIPELINE_RESULTS_MAX + 1)};

    if (extension.has_array) {
        extension.type = random_next(seed);
        extension.rank = random_below(seed, RANK_MAX + 1);
    }
    random_fill(seed, (uint8_t *)extension.dimensions, extension.rank * sizeof(uint64_t));
    random_fill(seed, (uint8_t *)extension.outputs,
                extension.output_count * sizeof(struct ring_span));
    random_fill(seed, (uint8_t *)&extension.layouts,
                random_below(seed, 2) * sizeof(struct ring_span));
    random_fill(seed, (uint8_t *)sets, sizeof sets);

    const uint64_t count = random_below(seed, 2) ? extension.stack : random_below(seed, 2);
    if (count)
        extension.parameters =
            (struct parameter_sets){sets, random_below(seed, sizeof sets), count};
    return extension;
}

/* The block has exactly its size, so that a sanitizer sees any access past its end. */
static uint8_t *write_block(const struct extension *extension, uint64_t *size)
{
    *size = extension_write(extension, NULL);

    uint8_t *block = required(calloc(*size + !*size, 1));
    assert_int_equal(extension_write(extension, block), *size);
    return block;
}

TEST(an_extension_block_reads_back_as_it_was_written)
{
    uint64_t seed = 4;

    for (int round = 0; round < 5000; round++) {
        const struct extension written = random_extension(&seed);
        const struct parameter_sets *sets = &written.parameters;
        struct extension read;
        uint64_t size = 0;
        uint8_t *block = write_block(&written, &size);

        memset(&read, 0xFF, sizeof read);
        assert_int_equal(extension_read(&read, block, size, &error), STATUS_OK);
        assert_true(size % 8 == 0 && read.has_array == written.has_array &&
                    read.type == written.type && read.rank == written.rank &&
                    read.stack == written.stack && read.output_count == written.output_count &&
                    read.parameters.count == sets->count && read.parameters.size == sets->size);
        assert_memory_equal(read.dimensions, written.dimensions, sizeof read.dimensions);
        assert_memory_equal(&read.layouts, &written.layouts, sizeof read.layouts);
        assert_memory_equal(read.outputs, written.outputs,
                            read.output_count * sizeof *read.outputs);
        assert_memory_equal(read.parameters.text, sets->text, sets->size);
        free(block);
    }
}

TEST(a_damaged_extension_block_is_refused_or_stays_within_its_limits)
{
    uint64_t seed = 5;
    unsigned refused = 0;

    for (int round = 0; round < 20000; round++) {
        struct extension extension = random_extension(&seed);
        const struct parameter_sets *sets = &extension.parameters;
        uint64_t size = 0;
        uint8_t *block = write_block(&extension, &size);

        if (size && round % 2)
            block[random_below(&seed, (uint32_t)min_u64(size, 96))] = (uint8_t)random_next(&seed);
        else if (size)
            size = random_below(&seed, (uint32_t)size);
        if (extension_read(&extension, block, size, &error))
            refused++;
        else
            assert_true(extension.output_count <= PIPELINE_RESULTS_MAX &&
                        extension.stack <= STACK_ITEMS_MAX &&
                        (sets->count <= 1 || sets->count == extension.stack) &&
                        (!sets->count || (const uint8_t *)sets->text + sets->size <= block + size));
        free(block);
    }
    assert_in_range(refused, 5000, 15000);
}

TEST(the_longest_set_of_parameters_reads_back_and_may_have_padding)
{
    char value[PARAMETER_TEXT_MAX] = {0};
    char written[PARAMETER_TEXT_MAX + 8] = {0};
    char read[PARAMETER_TEXT_MAX + 1];
    struct parameter_sets sets = {written, sizeof written, 1};
    size_t length = 0;

    memset(value, '7', PARAMETER_TEXT_MAX - strlen("a=1\nb=\n") + 1);
    assert_int_equal(parameter_append(written, &length, "a", "1", &error), STATUS_OK);
    assert_int_equal(parameter_append(written, &length, "a=", "1", &error), STATUS_BAD_ARGUMENT);
    assert_int_equal(parameter_append(written, &length, "b", value, &error), STATUS_LIMIT);
    assert_int_equal(parameter_append(written, &length, "b", value + 1, &error), STATUS_OK);
    assert_int_equal(length, PARAMETER_TEXT_MAX);
    assert_int_equal(parameter_sets_take(&sets, read, &error), STATUS_OK);
    assert_string_equal(read, written);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_strict),
        cmocka_unit_test(damaged_json_is_read_or_refused),
        cmocka_unit_test(integers_survive_both_ways),
        cmocka_unit_test(base64_both_ways),
        cmocka_unit_test(a_message_is_one_line_of_utf8_and_keeps_its_cause),
        cmocka_unit_test(lines_come_out_whole_however_they_arrive),
        cmocka_unit_test(chroma_rounds_up),
        cmocka_unit_test(an_extension_block_reads_back_as_it_was_written),
        cmocka_unit_test(a_damaged_extension_block_is_refused_or_stays_within_its_limits),
        cmocka_unit_test(the_longest_set_of_parameters_reads_back_and_may_have_padding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
