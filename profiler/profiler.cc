#include "profiler/profiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>

#include "common/base/sleep.h"
#include "common/base/text.h"
#include "common/config/units.h"
#include "common/daemon/log.h"
#include "profiler/hooks.h"
#include "profiler/label.h"

namespace croupier::profiler {
namespace {

constexpr Duration kDrainInterval = std::chrono::milliseconds(100);
constexpr Duration kBusyDrainInterval = std::chrono::milliseconds(20);

// Both last as long as the process, since a signal handler may be using them.
const Agent* agent = nullptr;
Ring* ring = nullptr;

TimePoint Now() { return std::chrono::steady_clock::now(); }

}  // namespace

Profiler::Profiler(Config config, Host host) : host_(std::move(host)), config_(std::move(config)) {
  Extraction::RemoveDead(config_.local_dir);
}

Profiler::~Profiler() { (void)Stop(); }

Status Profiler::Start(const std::string& given, bool automatic) {
  const std::lock_guard control(control_);
  const State before = state();
  if (!before.enabled)
    return {Code::kConflict, fmt::format("profiling is disabled; set {}.enabled to true", host_.section)};
  if (before.running) {
    return {Code::kConflict,
            fmt::format("a profile is already running, with {}; `profile get` fetches its newest file, and "
                        "`profile stop` ends it",
                        Escaped(before.options))};
  }
#if !defined(__x86_64__) && !defined(__aarch64__)
  return {Code::kConflict, "profiling is supported only on x86-64 and ARM64"};
#endif
  const std::string& text = given.empty() ? before.options : given;
  ASSIGN_OR_RETURN(const Options options, Options::Parse(text));

  Status started = Explain(Load());
  if (started.ok()) {
    Collector::Arm(*ring, options, false);
    if (const int error = agent->start(ring, Label::Current); error != 0)
      started = Status::FromErrno(error, "profiling is not supported here");
  }
  const std::lock_guard lock(mutex_);
  state_ = {.running = started.ok(), .automatic = automatic && started.ok(), .options = text, .problem = started};
  RETURN_IF_ERROR(started);
  if (options.lock) SampleLockWaits(agent, *options.lock);
  if (options.alloc) {
    heap_before_ = ReadHeap(*options.alloc);
    SampleHeap(*options.alloc);
  }
  started_at_ = Now();
  saved_ = 0;
  run_shelf_ = {config_.local_dir, host_.name, config_.max_size};
  recorder_ = std::jthread(std::bind_front(&Profiler::Record, this), options);
  LogInfo("profiling with {}", text);
  return {};
}

Status Profiler::Load() {
  const std::filesystem::path local_dir = shelf().dir;
  std::error_code error;
  if (extraction_ && !std::filesystem::equivalent(extraction_->path().parent_path(), local_dir, error))
    extraction_.reset();
  if (!extraction_ || !std::filesystem::exists(extraction_->path(), error)) {
    ASSIGN_OR_RETURN(extraction_, Extraction::Create(local_dir));
    LogInfo("Profiler extraction directory: {}", extraction_->path().native());
  }
  if (ring == nullptr) {
    void* memory = ::mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return Status::FromErrno(errno, "cannot reserve memory for samples");
    ring = static_cast<Ring*>(memory);
  }
  if (agent == nullptr) {
    void* library = ::dlopen(extraction_->agent().c_str(), RTLD_NOW | RTLD_LOCAL);
    agent = library == nullptr ? nullptr : static_cast<const Agent*>(::dlsym(library, kAgentSymbol));
    if (agent == nullptr)
      return {Code::kIo, "cannot load " + Escaped(::dlerror())};  // NOLINT(concurrency-mt-unsafe): it is in glibc.
  }
  return {};
}

Result<Profiler::Run> Profiler::Stop() {
  const std::lock_guard control(control_);
  if (!recorder_.joinable()) return Status(Code::kConflict, "no profile is running");
  recorder_ = {};
  Run run{.files = run_shelf_.List()};
  std::erase_if(run.files, [this](const Shelf::Entry& entry) { return saved_ == 0 || entry.name < first_file_; });
  run.evicted = saved_ - std::min(saved_, run.files.size());
  const std::lock_guard lock(mutex_);
  state_.running = state_.automatic = false;
  run.problem = state_.problem;
  if (run.files.empty()) RETURN_IF_ERROR(run.problem);
  return run;
}

void Profiler::Record(const std::stop_token& stop, const Options& options) {
  ::pthread_setname_np(::pthread_self(), "profiler");
  const bool busy = options.timer == Metric::kWall || options.lock;
  std::jthread saver;  // Naming a chunk's frames takes longer than the ring can wait.
  for (bool going = true; going;) {
    Collector collector(options);
    for (const TimePoint end = Now() + options.chunk_time; going && Now() < end; collector.Drain(*ring)) {
      going = SleepUnlessStopped(stop, std::min(busy ? kBusyDrainInterval : kDrainInterval, end - Now()));
      if (going) {
        agent->rescan();
      } else {
        SampleLockWaits(nullptr, {});
        SampleHeap({});
        agent->stop();
      }
    }
    saver = {};
    saver = std::jthread([this, &options, chunk = std::move(collector)]() mutable {
      const Status saved = Explain(Save(options, chunk));
      if (saved.ok()) return;
      LogWarning("cannot save a profile: {}", saved.message());
      const std::lock_guard lock(mutex_);
      state_.problem = saved;
    });
  }
}

Status Profiler::Save(const Options& options, Collector& collector) try {
  std::string heap;
  if (options.alloc && CanSampleHeap()) {
    for (auto [stack, bytes] : ReadHeap(*options.alloc)) {
      if (const auto old = heap_before_.find(stack); old != heap_before_.end()) bytes -= old->second;
      if (bytes > 0) collector.AddHeap(stack, bytes);
    }
    heap = fmt::format("{} has {} live in all; {}", host_.name, DescribeBytes(HeapInUse()), host_.beside_heap());
  } else if (options.alloc) {
    heap = host_.name + " does not run on tcmalloc, so nothing was sampled";
  }
  Profile profile = collector.Finish([this](std::uint64_t) {
    return Collector::Process{host_.name, std::make_unique<Symbols>()};
  });
  if (!heap.empty()) profile.notes.push_back("heap: " + heap);

  if (std::error_code error; !std::filesystem::exists(extraction_->path(), error)) {
    ASSIGN_OR_RETURN(extraction_, Extraction::Create(run_shelf_.dir));
  }
  ASSIGN_OR_RETURN(const std::string name, run_shelf_.Add(EncodePprof(profile), extraction_->path()));
  if (saved_++ == 0) first_file_ = name;
  return {};
} catch (const std::exception& error) {
  return {Code::kInternal, error.what()};
}

Status Profiler::Explain(const Status& failure) const {
  if (failure.ok()) return failure;
  const bool over_cap = failure.code() == Code::kInvalid;
  return {Code::kIo,
          fmt::format("{}; change {}.{}", failure.message(), host_.section, over_cap ? "max_size" : "local_dir")};
}

void Profiler::Reconfigure(Config config) {
  if (!config.enabled) (void)Stop();
  const std::lock_guard lock(mutex_);
  config_ = std::move(config);
}

Profiler::State Profiler::state() const {
  const std::lock_guard lock(mutex_);
  State state = state_;
  state.enabled = config_.enabled;
  state.local_dir = config_.local_dir;
  if (state.running) {
    state.elapsed = Now() - started_at_;
  } else {
    state.options = config_.options;
  }
  return state;
}

Result<std::string> Profiler::Read(const std::string& name) const {
  Result<std::string> content = shelf().Read(name);
  if (content.ok()) return content;
  std::unique_lock lock(mutex_);
  const Shelf last = run_shelf_;
  lock.unlock();
  return last.dir.empty() ? content : last.Read(name);
}

Shelf Profiler::shelf() const {
  const std::lock_guard lock(mutex_);
  return {config_.local_dir, host_.name, config_.max_size};
}

}  // namespace croupier::profiler
