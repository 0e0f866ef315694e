#include "master/durable_state.h"

#include "common/daemon/log.h"

namespace croupier::master {
namespace {

constexpr Duration kRecoveryInterval = std::chrono::seconds(1);

Status CannotWrite(const Status& cause) {
  return {Code::kUnavailable, "the master cannot write its store: " + cause.message()};
}

}  // namespace

Result<std::unique_ptr<DurableState>> DurableState::Load(Store& store, Duration worker_timeout, const Clock& clock) {
  std::unique_ptr<DurableState> state(new DurableState(store, worker_timeout, clock));
  ASSIGN_OR_RETURN(state->machine_, state->ReadMachine());
  state->cluster_ = state->machine_->cluster();
  return state;
}

std::unique_ptr<DurableState> DurableState::StandBy(Store& store, Duration worker_timeout, const Clock& clock) {
  std::unique_ptr<DurableState> state(new DurableState(store, worker_timeout, clock));
  state->health_ = {Code::kUnavailable, "it is starting"};
  return state;
}

void DurableState::Tick() {
  if (!Run([](StateMachine& machine) { machine.Expire(); }).ok()) Recover();
}

Status DurableState::Health() const {
  const std::lock_guard lock(mutex_);
  return machine_ == nullptr ? health_ : CheckTerm();
}

Status DurableState::CheckTerm() const {
  ASSIGN_OR_RETURN(const std::uint64_t term, store_.Term());
  return term == term_ ? Status() : Status(Code::kUnavailable, "it is loading the store");
}

void DurableState::Discard(Status cause) {
  machine_.reset();
  health_ = std::move(cause);
  next_->outcome = health_;
  std::exchange(next_, std::make_shared<Group>())->changed.notify_all();
}

DurableState::Statistics DurableState::statistics() const {
  const std::lock_guard lock(mutex_);
  Statistics statistics{.store_writes = store_writes_, .store_failures = store_failures_};
  if (machine_ != nullptr) statistics.census = machine_->TakeCensus();
  return statistics;
}

Status DurableState::Run(const std::function<void(StateMachine&)>& step) {
  std::unique_lock lock(mutex_);
  if (machine_ == nullptr) return health_;
  if (Status current = CheckTerm(); !current.ok()) {
    if (writing_ == nullptr) Discard(current);
    return current;
  }
  step(*machine_);

  const std::shared_ptr<Group> group = machine_->journal().empty() ? writing_ : next_;
  if (group == nullptr) return {};
  while (!group->outcome) {
    if (writing_ == nullptr) {
      WriteNextGroup(lock);
    } else {
      group->changed.wait(lock);
    }
  }
  return *group->outcome;
}

void DurableState::WriteNextGroup(std::unique_lock<std::mutex>& lock) {
  writing_ = std::exchange(next_, std::make_shared<Group>());
  const Changes changes = machine_->journal().Take();
  lock.unlock();
  const Status written = Publish(changes);
  if (!written.ok()) LogError("{}; refusing calls until it can", CannotWrite(written).message());
  lock.lock();

  if (!changes.mutations.empty()) ++store_writes_;
  if (written.ok()) {
    next_->changed.notify_one();  // To be the next writer.
  } else {
    ++store_failures_;
    Discard(CannotWrite(written));
  }
  writing_->outcome = health_;
  std::exchange(writing_, nullptr)->changed.notify_all();
}

Status DurableState::Publish(const Changes& changes) {
  if (!changes.mutations.empty()) RETURN_IF_ERROR(store_.Write(changes.mutations));
  for (const Event& event : changes.events) {
    if (event.warning) {
      LogWarning("{}", event.text);
    } else {
      LogInfo("{}", event.text);
    }
  }
  return {};
}

Result<std::unique_ptr<StateMachine>> DurableState::ReadMachine() {
  ASSIGN_OR_RETURN(term_, store_.Term());
  auto machine = std::make_unique<StateMachine>(worker_timeout_, clock_, RandomId());
  RETURN_IF_ERROR(
      store_.Scan([&](std::string_view key, std::string_view value) { return machine->Restore(key, value); }));
  RETURN_IF_ERROR(machine->FinishRestore());
  RETURN_IF_ERROR(Publish(machine->journal().Take()));
  return machine;
}

// Without a machine no call uses the store, so this needs no lock while it reads.
void DurableState::Recover() {
  std::unique_lock lock(mutex_);
  if (machine_ != nullptr) return;
  if (const auto term = store_.Term(); !term.ok()) {
    health_ = term.status();
    return;
  }
  if (clock_.Now() < next_recovery_) return;
  lock.unlock();
  auto machine = ReadMachine();
  load_failure_ = machine.status();
  next_recovery_ = clock_.Now() + kRecoveryInterval;
  lock.lock();
  if (machine.ok()) {
    machine_ = *std::move(machine);
    health_ = {};
  } else {
    ++store_failures_;
    health_ = CannotWrite(machine.status());
  }
}

}  // namespace croupier::master
