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
