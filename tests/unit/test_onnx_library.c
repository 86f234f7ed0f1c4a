/* What the engine and `doctor` say when ONNX Runtime's library is missing or cannot work. */
#include "kernels/diagnosis/diagnosis.h"
#include "tests/support/onnx_fixture.h"

TEST(a_missing_library_says_what_to_install)
{
    static const char *const paths[] = {"/nonexistent/libonnxruntime.so", "/dev", "/dev/null"};
    struct model_runtime *other = NULL;
    struct error error;

    for (unsigned i = 0; i < COUNT(paths); i++) {
        assert_int_equal(onnx_engine.open(backend, paths[i], &other, &error), STATUS_UNSUPPORTED);
        assert_contains(error.message, "pip install onnxruntime-gpu");
        assert_contains(error.message, paths[i]);
    }
    assert_int_equal(onnx_engine.open(backend, "libm.so.6", &other, &error), STATUS_UNSUPPORTED);
    assert_contains(error.message, "must name libonnxruntime.so");
}

static const struct finding *diagnose(const char *path, const struct device_info *gpu,
                                      const char *check, enum outcome outcome)
{
    static struct findings findings;

    findings.count = 0;
    diagnose_libraries(path, gpu, &findings);

    const struct finding *last = &findings.items[findings.count - 1];
    assert_string_equal(findings.items[0].check, "jpeg");
    assert_string_equal(last->check, check);
    assert_int_equal(last->outcome, outcome);
    assert_int_equal(*last->remedy != 0, outcome == OUTCOME_FAILED);
    return last;
}

TEST(the_diagnosis_finds_a_library_that_cannot_work)
{
    const struct device_info old_gpu = {.driver_version = 11080, .runtime_version = 11080};
    const char *path = required(getenv("CUBATCH_ONNXRUNTIME"));

    assert_contains(diagnose(path, NULL, "onnxruntime", OUTCOME_OK)->detail, "ONNX Runtime 1.");
    assert_contains(diagnose("/dev", NULL, "onnxruntime", OUTCOME_FAILED)->detail, "/dev");

    /* The library is either for the CPU only, or for a later CUDA. */
    const char *detail = diagnose(path, &old_gpu, "onnx_cuda", OUTCOME_FAILED)->detail;
    assert_true(strstr(detail, "has no CUDA provider") || strstr(detail, "driver supports 11.8"));
    if (!is_cpu())
        assert_contains(diagnose(path, &backend->info, "onnx_cuda", OUTCOME_OK)->detail, "cuDNN 9");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_library_says_what_to_install),
        cmocka_unit_test(the_diagnosis_finds_a_library_that_cannot_work),
    };
    const int exit_code = onnx_fixture_begin(argc, argv);

    return exit_code ? exit_code : onnx_fixture_end(cmocka_run_group_tests(tests, NULL, NULL));
}
