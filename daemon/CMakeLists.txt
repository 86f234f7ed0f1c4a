add_library(daemon STATIC
  channel.c config.c diagnose.c handles.c journal.c log.c options.c settings.c
  compiler/compiler.c compiler/sandbox.c
  supervisor/assets.c supervisor/catalog.c supervisor/child.c supervisor/commands.c
  supervisor/connection.c supervisor/drain.c supervisor/inline_run.c supervisor/inquest.c
  supervisor/items.c supervisor/keeper.c supervisor/ledger.c supervisor/listener.c supervisor/load.c
  supervisor/report.c supervisor/roster.c supervisor/service.c supervisor/session.c
  supervisor/stand_in.c supervisor/supervisor.c supervisor/users.c supervisor/watchdog.c
  supervisor/worker_link.c
  worker/batch.c worker/client.c worker/control.c worker/expiry.c worker/fill.c worker/helper.c
  worker/holdings.c worker/job.c worker/launch.c worker/memory.c worker/pace.c worker/pins.c
  worker/places.c worker/program.c worker/queue.c worker/region.c worker/results.c
  worker/scheduler.c worker/state.c worker/watch.c worker/worker.c)
target_link_libraries(daemon PUBLIC kernels dep::uv dep::systemd)

add_executable(cubatchd main.c)
target_link_libraries(cubatchd PRIVATE daemon)
install(TARGETS cubatchd)
