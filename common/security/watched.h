// A value that is made from small files, and made anew when they change. Thread-safe.
//
// Whoever asks for it looks at the files, at most once a second. Files that are missing or wrong, as they may be
// while they are replaced, leave the last good value in force.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/base/clock.h"
#include "common/base/status.h"

namespace croupier {

// Hears how each change of the files went. It may be empty.
using ChangeListener = std::function<void(const Status&)>;

// The bytes of each; none for an empty path. Fails with kInvalid.
Result<std::vector<std::string>> ReadSmallFiles(const std::vector<std::filesystem::path>& paths);

template <typename T>
class Watched {
 public:
  using Contents = std::vector<std::string>;
  using Parse = std::function<Result<T>(const Contents&)>;

  static Result<std::shared_ptr<Watched>> Open(std::vector<std::filesystem::path> paths, Parse parse,
                                               ChangeListener listener = {}) {
    std::shared_ptr<Watched> watched(new Watched(std::move(paths), std::move(parse), std::move(listener)));
    RETURN_IF_ERROR(watched->Refresh().status());
    return watched;
  }

  std::shared_ptr<const T> Get() {
    const std::lock_guard lock(mutex_);
    if (std::chrono::steady_clock::now() - looked_at_ < std::chrono::seconds(1)) return value_;
    const Result<bool> changed = Refresh();
    const bool news = std::exchange(problem_, changed.status().message()) != changed.status().message();
    if (listener_ && (news || (changed.ok() && *changed))) listener_(changed.status());
    return value_;
  }

 private:
  Watched(std::vector<std::filesystem::path> paths, Parse parse, ChangeListener listener)
      : paths_(std::move(paths)), parse_(std::move(parse)), listener_(std::move(listener)) {}

  Result<bool> Refresh() {
    looked_at_ = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(Contents contents, ReadSmallFiles(paths_));
    if (contents == contents_) return false;
    ASSIGN_OR_RETURN(T value, parse_(contents));
    value_ = std::make_shared<const T>(std::move(value));
    contents_ = std::move(contents);
    return true;
  }

  const std::vector<std::filesystem::path> paths_;
  const Parse parse_;
  const ChangeListener listener_;

  std::mutex mutex_;
  TimePoint looked_at_;
  Contents contents_;
  std::shared_ptr<const T> value_;
  std::string problem_;
};

}  // namespace croupier
