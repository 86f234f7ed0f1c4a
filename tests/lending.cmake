# The tests of lending: `lending` through the C API, and `borrowing` through DLPack.
build_test(lending system fixture ${CMAKE_DL_LIBS})
target_sources(test_lending PRIVATE support/borrower.c)
target_include_directories(test_lending SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
add_dependencies(test_lending cubatchd-fragile)
register_on_both(lending system test_lending)

if(NOT CUBATCH_SANITIZE)
  register_on_both(borrowing python ${check} borrowing)
endif()

if(CUBATCH_HAVE_CUDA)
  add_library(fake_cuda MODULE support/fake_cuda.c)
  target_include_directories(fake_cuda PRIVATE ../client/include)
  target_include_directories(fake_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(fake_cuda PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(fake_cuda PROPERTIES C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  set_property(TEST borrowing.cpu APPEND PROPERTY ENVIRONMENT
               "CUBATCH_CUDA_INCLUDE=$<JOIN:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES},:>")
endif()
