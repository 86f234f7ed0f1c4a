build_test(model_calls system fixture)
register_on_both(model_calls "system;threads" ${with_models} $<TARGET_FILE:test_model_calls>)
