# The targets always compile. They link and run with CUBATCH_FUZZ, which needs clang.
set(runs_control 8000)
set(runs_cubin 50000)
set(runs_files 60000)
set(runs_pipeline 40000)
set(runs_ring 100000)
set(targets control cubin files pipeline ring)

foreach(name ${targets})
  if(NOT CUBATCH_FUZZ)
    add_library(fuzz_${name} OBJECT ${name}.c)
  else()
    add_executable(fuzz_${name} ${name}.c)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    register(fuzz_${name} fuzz fuzz_${name} -seed=1 -runs=${runs_${name}} -timeout=20 -verbosity=0
             -print_final_stats=1 -close_fd_mask=2 -artifact_prefix=${PROJECT_BINARY_DIR}/
             ${PROJECT_BINARY_DIR}/seeds/${name})
    set_tests_properties(fuzz_${name} PROPERTIES FIXTURES_REQUIRED seeds)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE $<IF:$<STREQUAL:${name},files>,cli,daemon> support)
endforeach()

if(CUBATCH_FUZZ)
  target_link_options(fuzz_control PRIVATE LINKER:--wrap=child_start LINKER:--wrap=linger_close)
  list(TRANSFORM targets PREPEND fuzz_)
  add_custom_target(fuzzers DEPENDS ${targets})
  register(fuzz_seeds fuzz ${CUBATCH_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py ${PROJECT_BINARY_DIR}/seeds)
  set_tests_properties(fuzz_seeds PROPERTIES FIXTURES_SETUP seeds)
endif()
