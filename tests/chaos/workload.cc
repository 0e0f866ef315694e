#include "tests/chaos/workload.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <map>

#include "common/base/bytes.h"
#include "common/model/ledger.h"
#include "common/rpc/master_client.h"

namespace croupier::test {
namespace {

constexpr std::size_t kPoolSize = 12 * kMiB;

template <typename T>
T OneOf(std::mt19937_64& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

}  // namespace

Workload::Workload(std::uint64_t seed, std::vector<std::string> masters, const Wiped& wiped, Totals& totals)
    : random_(seed),
      application_(fmt::format("chaos-{}", seed)),
      masters_(std::move(masters)),
      wiped_(wiped),
      totals_(totals),
      client_({.application = application_,
               .masters = fmt::format("{}", fmt::join(masters_, ",")),
               .memory_bytes = OneOf(random_, {8 * kMiB, 64 * kMiB})}) {
  while (pool_.size() < kPoolSize) Append(pool_, random_() >> (pool_.size() / kMiB % 2 * 40));  // Half compresses.
}

std::vector<Workload::Batch> Workload::Invent(std::uint64_t seed, std::uint32_t partitions) const {
  std::mt19937_64 random(seed);
  const std::size_t largest = OneOf<std::size_t>(random, {2000, 40'000, 600'000, 9 * kMiB});
  std::vector<Batch> batches;
  for (auto left = OneOf<std::int64_t>(random, {0, 1, 100'000, 3 << 20, 9 << 20, 9 << 20}); left > 0;) {
    const std::size_t size = 1 + random() % (left == 1 ? 50 : largest);
    batches.push_back(
        {static_cast<Partition>(random() % partitions), ByteView(pool_).substr(random() % (kPoolSize - size), size)});
    left -= static_cast<std::int64_t>(size);
  }
  return batches;
}

// Attempt ids repeat on purpose, and some attempts are aborted or come second.
void Workload::RunMap(Job& job, MapIndex map, std::uint64_t seed) const {
  std::mt19937_64 random(seed);
  for (bool done = false; !done || random() % 8 == 0;) {
    const std::vector<Batch> batches = Invent(random(), job.shuffle.partitions());
    try {
      Writer writer = job.shuffle.OpenWriter({map, random() % 2, static_cast<Compression>(random() % 3)});
      for (const Batch& batch : batches) writer.Write(batch.partition, batch.bytes);
      if (random() % 8 == 0) continue;
      if (writer.Commit()) {
        Require(!done, "a second attempt replaced the first");
        job.chosen[map] = batches;
      }
      done = true;
    } catch (const Error& error) {
      const auto named = [&](WorkerId worker) {
        return ByteView(error.what()).find(ToString(worker)) != ByteView::npos;
      };
      if (error.code() != CROUPIER_LOST || job.shuffle.replicas() > 1 || std::ranges::none_of(wiped_.Get(), named))
        throw;
      ++totals_.losses;
    }
  }
}

void Workload::Step() {
  const ShuffleOptions shape{.maps = OneOf(random_, {1U, 4U, 9U}),
                             .partitions = OneOf(random_, {1U, 3U, 40U, 1500U}),
                             .replicas = OneOf(random_, {1U, 1U, 2U, 2U, 3U})};
  Job job{next_id_, client_.CreateShuffle(next_id_, shape), std::vector<std::vector<Batch>>(shape.maps)};
  ++next_id_;
  std::vector<std::future<void>> maps;
  for (MapIndex map = 0; map < shape.maps; ++map) {
    maps.push_back(std::async(std::launch::async, &Workload::RunMap, this, std::ref(job), map, random_()));
  }
  if (previous_) Check(*previous_);
  for (std::future<void>& map : maps) map.get();
  previous_ = std::move(job);
}

void Workload::Finish() {
  if (previous_) Check(*previous_);
  client_.DeleteApplication();
}

void Workload::Check(Job& job) {
  const auto cut = [&](std::uint32_t count) {
    const auto at = static_cast<std::uint32_t>(random_() % (count + 1));
    return std::array{Range{0, at}, Range{at, count}};
  };
  for (const Range partitions : cut(job.shuffle.partitions())) {
    for (const Range maps : cut(job.shuffle.maps())) {
      try {
        Read(job, partitions, maps);
      } catch (const Error& error) {
        if (error.code() != CROUPIER_LOST) throw;
        CheckExcuse(job, error);
        ++totals_.losses;
        return job.shuffle.Delete();
      }
    }
  }
  job.shuffle.Delete();
  ++totals_.shuffles;
}

void Workload::Read(const Job& job, Range partitions, Range maps) const {
  std::map<std::pair<Partition, MapIndex>, std::deque<ByteView>> expected;
  for (MapIndex map = maps.begin; map < maps.end; ++map) {
    for (const Batch& batch : job.chosen[map]) {
      if (partitions.Contains(batch.partition)) expected[{batch.partition, map}].push_back(batch.bytes);
    }
  }
  Reader reader = job.shuffle.OpenReader({{partitions.begin, partitions.end}, {maps.begin, maps.end}});
  while (auto got = reader.Next()) {
    totals_.bytes += got->data.size();
    for (auto& next = expected[{got->partition, got->map}]; !got->data.empty(); next.pop_front()) {
      if (next.empty() || !got->data.starts_with(next.front())) {
        throw std::runtime_error(
            fmt::format("WRONG bytes in {}/{}, partition {}, map {}", application_, job.id, got->partition, got->map));
      }
      got->data.remove_prefix(next.front().size());
    }
  }
  for (const auto& [key, rest] : expected) {
    if (rest.empty()) continue;
    throw std::runtime_error(fmt::format("SILENTLY MISSING bytes in {}/{}, partition {}, map {}", application_, job.id,
                                         key.first, key.second));
  }
}

// Each lost map must have used a slot of which every confirmer was wiped.
void Workload::CheckExcuse(const Job& job, const Error& loss) const {
  const auto master = *MasterClient::Create(masters_);
  const CallOptions patient{.timeout = std::chrono::minutes(1), .retry_unavailable = true};
  v1::OpenShuffleRequest open;
  open.set_application(application_);
  open.set_shuffle(job.id);
  v1::LocateRequest locate;
  *locate.mutable_key() = master->OpenShuffle(open, patient)->key();
  const v1::LocateReply located = *master->Locate(locate, patient);
  Placement placement(job.shuffle.partitions());
  Ledger ledger(job.shuffle.maps());
  CROUPIER_CHECK(placement.Apply(located.placement()).ok() && !located.more());
  for (const v1::LedgerEntry& entry : located.entries()) CROUPIER_CHECK(ledger.Apply(placement, entry).ok());

  const std::set<WorkerId> wiped = wiped_.Get();
  std::set<MapIndex> excused;
  for (ReceiptId id = 0; id < ledger.receipts(); ++id) {
    const Receipt& receipt = ledger.receipt(id);
    for (SlotId slot = 0; slot < placement.version() && ledger.IsLost(id); ++slot) {
      const auto has_it = [&](WorkerId worker) {
        return receipt.Confirmed(placement, slot, worker) && !wiped.contains(worker);
      };
      if (receipt.Used(placement, slot) && std::ranges::none_of(placement.slot(slot).workers, has_it)) {
        excused.insert(receipt.attempt().map);
      }
    }
  }
  Require(!loss.lost_maps().empty() && std::ranges::includes(excused, loss.lost_maps()),
          fmt::format("a loss, though a confirmed replica was left: {}", loss.what()));
}

}  // namespace croupier::test
