croupier_library(croupier_storage
  SOURCES arena.cc buffer_pool.cc catalog.cc data_dirs.cc dirty_pages.cc disk.cc flusher.cc hang_detector.cc
          merger.cc page_cache.cc pull.cc run_merge.cc run_reader.cc run_writer.cc segment.cc slot.cc storage.cc
          tally_reader.cc work_queue.cc
  DEPS croupier_fs croupier_log croupier_wire croupier_rocks)
