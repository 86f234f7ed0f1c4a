foreach(name cli_folders cli_labels cli_photos)
  register_on_both(${name} system ${CUBATCH_PYTHON} test_${name}.py)
endforeach()
