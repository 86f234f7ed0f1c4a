# The tests of the steps when and encode.
foreach(name encode gates)
  register_on_both(${name} system ${CUBATCH_PYTHON} test_${name}.py)
endforeach()
build_test(gate_calls system fixture)
register_on_both(gate_calls "system;threads" test_gate_calls)
