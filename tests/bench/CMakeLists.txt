add_executable(cubatch-bench bench.c cases_costs.c cases_fairness.c cases_link.c cases_parameters.c
               cases_photos.c cases_resident.c cases_small.c cases_trouble.c client.c crowd.c data.c
               loads_bytes.c loads_crops.c loads_photos.c loads_video.c main.c model_cases.c photos.c
               programs.c stalls.c watcher.c without_cuda.c)
target_sources(cubatch-bench PRIVATE cases_loader.c)
target_sources(cubatch-bench PRIVATE cases_steps.c loads_steps.c steps.c)
target_link_libraries(cubatch-bench PRIVATE support cubatch_static)
target_compile_definitions(cubatch-bench PRIVATE PYTHON="${CUBATCH_PYTHON}"
                           TOOLS_PYTHON="${CUBATCH_TOOLS_PYTHON}" SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(cubatch-bench cubatch_shared)
if(CUBATCH_HAVE_CUDA)
  target_sources(cubatch-bench PRIVATE ceilings.cu cub.cu direct.cu npp.cu npp_steps.cu)
endif()

if(TARGET clip)
  add_library(bench_nvdec MODULE nvdec.c ../support/clip.c)
  target_include_directories(bench_nvdec PRIVATE $<TARGET_PROPERTY:clip,INCLUDE_DIRECTORIES>)
  target_link_libraries(bench_nvdec PRIVATE proto ${AVFORMAT_LIBRARY} avcodec avutil ${CMAKE_DL_LIBS})
  add_dependencies(cubatch-bench bench_nvdec)
  target_sources(cubatch-bench PRIVATE camera_client.c cameras_live.c cases_cameras.c nvdec.c)
  target_link_libraries(cubatch-bench PRIVATE clip)
  set_source_files_properties(cases_cameras.c PROPERTIES COMPILE_DEFINITIONS
                              NVDEC_LIBRARY="$<TARGET_FILE:bench_nvdec>")
else()
  target_sources(cubatch-bench PRIVATE without_video.c)
endif()
