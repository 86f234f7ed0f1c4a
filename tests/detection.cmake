# The tests of the steps that find things in pictures, against OpenCV.
foreach(name boxes detect mask)
  register_on_both(${name} system ${CUBATCH_PYTHON} test_${name}.py)
endforeach()
