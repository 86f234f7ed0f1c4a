add_library(daemon STATIC
  diagnose.c log.c
  compiler/compiler.c compiler/sandbox.c
  config/config.c config/image_limits.c config/options.c config/settings.c
  ipc/channel.c ipc/handles.c ipc/journal.c ipc/kernel_output.c
  supervisor/commands/arrays.c supervisor/commands/caller.c supervisor/commands/choice.c
  supervisor/commands/clients.c supervisor/commands/commands.c supervisor/commands/dispatch.c
  supervisor/commands/inline_job.c supervisor/commands/inline_run.c supervisor/commands/items.c
  supervisor/commands/load.c supervisor/commands/load_model.c supervisor/commands/model_list.c
  supervisor/commands/pictures.c supervisor/commands/pipeline_models.c supervisor/commands/reply.c
  supervisor/commands/lend.c supervisor/commands/report.c supervisor/commands/results.c
  supervisor/commands/output.c supervisor/commands/variables.c
  supervisor/recovery/lifecycle.c supervisor/recovery/slab_moves.c supervisor/recovery/takeover.c
  supervisor/recovery/triage.c supervisor/recovery/watchdog.c supervisor/recovery/worker_link.c
  supervisor/recovery/worker_manager.c supervisor/recovery/worker_process.c
  supervisor/server/admission.c supervisor/server/connection.c supervisor/server/drain.c
  supervisor/server/linger.c supervisor/server/listener.c supervisor/server/sampler.c
  supervisor/server/service.c supervisor/server/supervisor.c
  supervisor/session/child.c supervisor/session/descriptors.c supervisor/session/kernel_cache.c
  supervisor/session/kernel_module.c
  supervisor/session/limit_log.c supervisor/session/model_cache.c supervisor/session/model_file.c
  supervisor/session/model_folder.c supervisor/session/model_holds.c
  supervisor/session/model_import.c supervisor/session/model_messages.c
  supervisor/session/pipeline_state.c supervisor/session/resources.c supervisor/session/session.c
  supervisor/session/session_messages.c supervisor/session/slabs.c supervisor/session/totals.c
  supervisor/session/usage_table.c supervisor/session/users.c
  worker/worker.c
  worker/intake/variables.c worker/memory/modules.c worker/run/capture.c worker/schedule/user_batch.c
  worker/intake/videos.c worker/run/video.c worker/run/video_crash.c worker/run/video_job.c
  worker/schedule/video_lanes.c
  worker/intake/client.c worker/intake/control.c worker/intake/job_trial.c worker/intake/models.c
  worker/intake/loans.c worker/intake/notify.c worker/intake/resources.c worker/intake/tasks.c
  worker/memory/arenas.c worker/memory/blocking_thread.c worker/memory/budget.c
  worker/memory/lending.c worker/memory/memory.c worker/memory/model.c worker/memory/model_sizing.c
  worker/memory/pins.c worker/memory/program.c worker/memory/region.c
  worker/run/batch.c worker/run/bind.c worker/run/commit.c worker/run/corrections.c
  worker/run/engine_thread.c worker/run/enqueue.c worker/run/estimate.c worker/run/image_file.c
  worker/run/job.c worker/run/job_plans.c worker/run/launch.c worker/run/model_task.c
  worker/run/open_pipeline.c worker/run/phases.c worker/run/placement.c worker/run/prepare.c
  worker/run/encoding.c worker/run/job_template.c worker/run/outcomes.c
  worker/run/records.c worker/run/slice.c worker/run/staging.c worker/run/state.c
  worker/run/transfer.c
  worker/schedule/admit.c worker/schedule/engine_batches.c worker/schedule/engines.c
  worker/schedule/expiry.c worker/schedule/fill.c worker/schedule/finish.c worker/schedule/measure.c
  worker/schedule/meter.c worker/schedule/model_batches.c worker/schedule/model_lanes.c
  worker/schedule/model_queue.c worker/schedule/model_results.c worker/schedule/model_room.c
  worker/schedule/pace.c worker/schedule/queue.c worker/schedule/ready.c worker/schedule/route.c
  worker/schedule/scheduler.c worker/schedule/shares.c worker/schedule/take.c
  worker/schedule/time_limits.c)
target_link_libraries(daemon PUBLIC kernels dep::uv dep::systemd)

add_executable(cubatchd main.c)
target_link_libraries(cubatchd PRIVATE daemon)
install(TARGETS cubatchd)
