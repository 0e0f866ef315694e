#include "client/session.h"

#include <fmt/core.h>

#include "client/background.h"
#include "client/shuffle_view.h"
#include "common/config/units.h"
#include "common/net/address.h"
#include "common/proto/convert.h"

namespace croupier::client {
namespace {

constexpr Bytes kMinMemory{8 * kMiB};
constexpr std::uint64_t kLongestRenewalMs = 30'000;

}  // namespace

Result<std::shared_ptr<Session>> Session::Open(const Options& options) {
  RETURN_IF_ERROR(CheckApplicationId(options.application));
  if (options.memory < kMinMemory) {
    return Status(Code::kInvalid, fmt::format("a memory budget of {} is too small; use at least {}",
                                              FormatBytes(options.memory), FormatBytes(kMinMemory)));
  }
  const auto parsed = ParseHostPorts(options.masters);
  RETURN_IF_ERROR(parsed.status().WithContext("the list of masters"));
  std::vector<std::string> addresses;
  for (const HostPort& address : *parsed) addresses.push_back(address.ToString());
  for (const std::string& tag : options.worker_tags) RETURN_IF_ERROR(CheckName("tag", tag));
  ASSIGN_OR_RETURN(Credentials credentials, Credentials::FromFiles(options.token_file, options.tls_ca_file));
  ASSIGN_OR_RETURN(auto master, MasterClient::Create(addresses, credentials));
  return std::shared_ptr<Session>(new Session(options, std::move(credentials), std::move(master)));
}

Session::Session(const Options& options, Credentials credentials, std::unique_ptr<MasterClient> master)
    : options_(options),
      credentials_(std::move(credentials)),
      master_(std::move(master)),
      budget_(std::make_shared<Budget>(options.memory)),
      // A third, so that there is time to try again, and then to try elsewhere.
      transport_({options.application, options.timeout / 3, credentials_}),
      lease_keeper_(StartBackground("croupier-lease", [this](const std::stop_token& stop) { KeepLease(stop); })) {}

Result<std::shared_ptr<ShuffleView>> Session::CreateShuffle(std::uint64_t id, const v1::Shape& shape,
                                                            std::uint64_t keep_ms) {
  v1::CreateShuffleRequest request;
  request.set_application(application());
  request.set_shuffle(id);
  *request.mutable_shape() = shape;
  request.set_keep_ms(keep_ms);
  request.set_call_id(RandomId());
  request.mutable_tags()->Add(options_.worker_tags.begin(), options_.worker_tags.end());
  ASSIGN_OR_RETURN(const auto reply,
                   master_->CreateShuffle(request, {.timeout = timeout(), .retry_unavailable = true}));
  return Adopt(id, reply);
}

Result<std::shared_ptr<ShuffleView>> Session::OpenShuffle(std::uint64_t id) {
  v1::OpenShuffleRequest request;
  request.set_application(application());
  request.set_shuffle(id);
  ASSIGN_OR_RETURN(const auto reply, master_->OpenShuffle(request, {.timeout = timeout(), .retry_unavailable = true}));
  return Adopt(id, reply);
}

Status Session::DeleteApplication() {
  const CallOptions options{.timeout = timeout(), .retry_unavailable = true};
  ASSIGN_OR_RETURN(const v1::Lease lease, RenewLease(options));
  v1::DeleteApplicationRequest request;
  *request.mutable_application_key() = lease.application_key();
  RETURN_IF_ERROR(master_->DeleteApplication(request, options).status());

  const std::lock_guard lock(mutex_);
  renew_every_ = {};
  for (const auto& [key, shuffle] : shuffles_) {
    if (const auto view = shuffle.lock()) view->Distrust();
  }
  return {};
}

Result<std::shared_ptr<ShuffleView>> Session::Adopt(std::uint64_t id, const v1::ShuffleReply& reply) {
  const std::lock_guard lock(mutex_);
  renew_every_ =
      std::chrono::milliseconds(std::clamp<std::uint64_t>(reply.lease().keep_ms() / 4, 1, kLongestRenewalMs));
  lease_changed_.notify_one();

  std::erase_if(shuffles_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<ShuffleView>& known = shuffles_[FromProto(reply.key())];
  std::shared_ptr<ShuffleView> view = known.lock();
  if (!view)
    known = view = std::make_shared<ShuffleView>(shared_from_this(), id, FromProto(reply.key()), reply.shape());
  RETURN_IF_ERROR(view->Learn(reply.placement()));
  view->Distrust();
  return view;
}

Result<v1::Lease> Session::RenewLease(const CallOptions& options) {
  v1::RenewLeaseRequest request;
  request.set_application(application());
  return master_->RenewLease(request, options);
}

void Session::KeepLease(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (lease_changed_.wait(lock, stop, [this] { return renew_every_ > Duration::zero(); })) {
    const Duration pause = renew_every_;
    if (lease_changed_.wait_for(lock, stop, pause, [&] { return renew_every_ != pause; })) continue;
    if (stop.stop_requested()) return;
    lock.unlock();
    (void)RenewLease({.timeout = timeout(), .stop = stop});  // The next call of a task reports what is wrong.
    lock.lock();
  }
}

}  // namespace croupier::client
