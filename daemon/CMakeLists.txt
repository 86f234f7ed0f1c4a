add_library(daemon STATIC
  channel.c handles.c journal.c log.c options.c
  supervisor/commands.c supervisor/connection.c supervisor/inline_run.c supervisor/items.c
  supervisor/listener.c supervisor/report.c supervisor/session.c supervisor/supervisor.c
  supervisor/assets.c supervisor/ledger.c supervisor/users.c supervisor/worker_link.c
  worker/batch.c worker/client.c worker/control.c worker/job.c worker/helper.c
  worker/holdings.c worker/memory.c worker/places.c worker/region.c
  worker/scheduler.c worker/worker.c)
target_link_libraries(daemon PUBLIC kernels dep::uv)

add_executable(cubatchd main.c)
target_link_libraries(cubatchd PRIVATE daemon)
install(TARGETS cubatchd)
