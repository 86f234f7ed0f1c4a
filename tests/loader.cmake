# The tests of the loader for training, and of the library's call that it reads files with.
build_test(run_files system fixture)
register_on_both(run_files system test_run_files)
if(NOT CUBATCH_SANITIZE)
  register_on_both(loader python ${check} loader)
  register_on_both(training python ${check} training)
endif()
