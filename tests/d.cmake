build_test(image_calls system fixture)
register_on_both(image_calls "system;threads" test_image_calls)
register_on_both(image_json system ${CUBATCH_PYTHON} test_image_json.py)
