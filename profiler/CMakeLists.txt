# It goes into programs that are none of ours, so it needs only libc, and never has a sanitizer.
add_library(croupier_agent MODULE agent/agent.cc agent/preload.cc agent/timers.cc agent/unwind.cc)
croupier_configure(croupier_agent)
target_compile_options(croupier_agent PRIVATE -fno-sanitize=all -fno-exceptions -fno-rtti -fno-threadsafe-statics -g0)
target_link_options(croupier_agent PRIVATE -fno-sanitize=all LINKER:-z,now LINKER:-z,nodelete)
set_target_properties(croupier_agent PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

croupier_embed(agent_source croupier::profiler::AgentLibrary ${CMAKE_CURRENT_BINARY_DIR}/libcroupier_agent.so)
croupier_embed(page_source croupier::profiler::FlameGraphPage ${CMAKE_CURRENT_SOURCE_DIR}/flame_graph.html)
croupier_proto(croupier_pprof_proto pprof.proto DEPS croupier_base)

croupier_library(croupier_profiles
  SOURCES collector.cc extraction.cc launch.cc options.cc pprof.cc profile.cc report.cc shelf.cc symbols.cc
          ${agent_source} ${page_source}
  DEPS croupier_fs croupier_pprof_proto croupier_units PkgConfig::dw)
add_dependencies(croupier_profiles croupier_agent)

# For a program that profiles itself. It takes over two functions of other libraries.
croupier_library(croupier_profiler
  SOURCES heap_hooks.cc lock_hooks.cc profiler.cc
  DEPS croupier_log croupier_profiles PkgConfig::absl)
target_link_options(croupier_profiler INTERFACE LINKER:--export-dynamic-symbol=pthread_mutex_lock
                                                LINKER:--export-dynamic-symbol=TCMallocGetenvSafe)
# The sanitizers bring their own allocators.
if(NOT CROUPIER_SANITIZER)
  target_link_libraries(croupier_profiler PUBLIC PkgConfig::tcmalloc)
endif()
# That check would need tcmalloc's type information, which sanitizer builds do not link.
set_source_files_properties(heap_hooks.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
