// Profiles the process that it is in, and keeps the results in a local directory. One for each process.
//
// Thread-safe. No failure here harms the host: it fails that profile, and names the setting to change.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "profiler/collector.h"
#include "profiler/extraction.h"
#include "profiler/hooks.h"
#include "profiler/shelf.h"

namespace croupier::profiler {

class Profiler {
 public:
  struct Config {
    bool enabled = true;
    std::filesystem::path local_dir;
    std::string options = "event=cpu,interval=10ms";
    Bytes max_size{kGiB};

    bool operator==(const Config&) const = default;
  };

  struct Host {
    std::string name;                          // In file names and samples.
    std::string section;                       // Of its settings, such as "worker.profiler".
    std::function<std::string()> beside_heap;  // What else holds memory.
  };

  struct State {
    bool enabled = false;
    bool running = false;
    bool automatic = false;  // As its start said.
    std::string options;
    Duration elapsed{};
    std::filesystem::path local_dir;
    Status problem;  // Why the last profile, or a chunk of it, failed.
  };
  struct Run {
    std::vector<Shelf::Entry> files;  // Oldest first.
    std::size_t evicted = 0;          // Files that have gone to make room.
    Status problem;                   // Why a chunk is missing, if one is.
  };

  // Removes what dead processes extracted, and creates nothing.
  Profiler(Config config, Host host);
  // Saves a running profile, and removes the extraction directory.
  ~Profiler();

  // Empty `options` means those of the config. kConflict while disabled or running.
  Status Start(const std::string& options, bool automatic = false);
  // kConflict unless running. A run that saved nothing is a failure.
  Result<Run> Stop();
  // A running profile goes on as it began, unless this disables it.
  void Reconfigure(Config config);

  State state() const;
  Shelf shelf() const;
  // A file of the shelf, or of the last run, which may have used another. kNotFound if there is none.
  Result<std::string> Read(const std::string& name) const;

 private:
  Status Load();
  void Record(const std::stop_token& stop, const Options& options);
  Status Save(const Options& options, Collector& collector);
  Status Explain(const Status& failure) const;

  const Host host_;
  // Held for a whole start or stop. The recording threads have the members below while they run.
  std::mutex control_;
  std::unique_ptr<Extraction> extraction_;
  std::jthread recorder_;
  Shelf run_shelf_;
  HeapSamples heap_before_;
  std::string first_file_;
  std::size_t saved_ = 0;

  mutable std::mutex mutex_;
  Config config_;
  State state_;
  TimePoint started_at_;
};

}  // namespace croupier::profiler
