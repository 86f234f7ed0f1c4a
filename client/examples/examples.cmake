# The example that demuxes a video links to FFmpeg, so it is built only where that is installed.
find_path(motion_INCLUDE_DIR libavformat/avformat.h)
foreach(name avformat avcodec avutil)
  find_library(motion_${name} ${name})
endforeach()
if(motion_INCLUDE_DIR AND motion_avformat AND motion_avcodec AND motion_avutil)
  add_executable(motion examples/motion.c)
  target_include_directories(motion SYSTEM PRIVATE ${motion_INCLUDE_DIR})
  target_link_libraries(motion PRIVATE cubatch_shared ${motion_avformat} ${motion_avcodec}
                        ${motion_avutil})
  set_target_properties(motion PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endif()

# The example that borrows a buffer links to the driver. The toolkit's stub serves for that, and is
# named with -L so that it stays out of the program's search path.
if(CUBATCH_HAVE_CUDA)
  find_library(borrow_cuda cuda HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} PATH_SUFFIXES stubs)
endif()
if(borrow_cuda)
  get_filename_component(folder ${borrow_cuda} DIRECTORY)
  add_executable(borrow examples/borrow.c)
  target_include_directories(borrow SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(borrow PRIVATE cubatch_shared -L${folder} cuda)
  set_target_properties(borrow PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endif()
