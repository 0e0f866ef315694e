// Pins storage format 1, and holds docs/storage-format.md to it. Never edit these bytes: add a version.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rocksdb/db.h>

#include "tests/unit/worker/harness.h"

namespace croupier::worker {
namespace {

using test::Succeeds;
using ::testing::HasSubstr;

constexpr const char* kIdentity =
    "croupier-worker 1\n"
    "worker w-0000000000aa\n"
    "cluster c-00000000000000bb\n"
    "disk d-0123456789abcdef\n";
constexpr const char* kSegment =
    "4352505345474d54 01000000 01000000 0807060504030201 0900000000000000\n"
    "c65cde5e 03000000 0377665544332211 07000000 00000000 05000000 05000000 68656c6c6f\n"
    "07000000 03000000 03000000 00000000 25000000 7336ba4b\n"
    "07000000 facc27a8\n";
constexpr const char* kLabel =
    "0807060504030201 0900000000000000 0377665544332211 01000000 03000000 00000000 60bedaf1 5b836a05\n";
constexpr const char* kRecords =
    "73 0102030405060708 0000000000000009 00000001 66 1122334455667703 = 01000000\n"
    "73 0102030405060708 0000000000000009 00000001 72 00000000 = efcdab8967452301 2000000000000000 00000000 25000000 "
    "01000000\n";
constexpr const char* kTallyKey = "73 0102030405060708 0000000000000009 00000001 74 00000000 00000003 1122334455667703";

std::string Hex(ByteView bytes) {
  return fmt::format("{:02x}", fmt::join(std::basic_string<unsigned char>(bytes.begin(), bytes.end()), ""));
}

std::string Dense(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  return text;
}

TEST(StorageFormat, HasItsGoldenBytes) {
  StorageHarness disk;
  const Path dir = disk.options.dirs[0];
  std::filesystem::create_directories(dir);
  test::WriteFile(dir / "identity", kIdentity);
  ASSERT_TRUE(Succeeds(disk.Reopen()));
  ASSERT_TRUE(Succeeds(disk.Push(0, {{7, 3, 0, "hello"}})));
  ASSERT_TRUE(Succeeds(disk.Confirm(3, 1)));

  const std::string arena = test::ReadFile(test::FilesUnder(disk.dir.path()).front());
  EXPECT_EQ(Hex(arena.substr(0, 32)), Dense("4352504152454e41 0100000000000000 aa00000000000000 0000000200000000"));
  EXPECT_EQ(Hex(arena.substr(4096, 8)), "3100000000000000");
  EXPECT_EQ(Hex(arena.substr(2 * kMiB, 44)), Dense(kLabel));
  EXPECT_EQ(arena.substr(2 * kMiB + 64 + 32, 5), "hello");

  ASSERT_TRUE(Succeeds(disk.storage->Close()));
  disk.storage.reset();
  EXPECT_EQ(Hex(test::ReadFile(dir / "segments/01020304050607080000000000000009/1-0.seg")), Dense(kSegment));

  rocksdb::DB* opened = nullptr;
  ASSERT_TRUE(rocksdb::DB::OpenForReadOnly({}, dir / "catalog", &opened).ok());
  const std::unique_ptr<rocksdb::DB> catalog(opened);
  const std::unique_ptr<rocksdb::Iterator> it(catalog->NewIterator({}));
  std::string records;
  for (it->SeekToFirst(); it->Valid(); it->Next())
    records += Hex(it->key().ToStringView()) + "=" + Hex(it->value().ToStringView());
  EXPECT_EQ(records, Dense("69 = 01000000 aa00000000000000" + Hex("boot") + kRecords + kTallyKey + "= 0101") +
                         std::string(126, '0'));
}

TEST(StorageFormat, IsAsItsPageSays) {
  const std::string page = test::ReadFile(CROUPIER_SOURCE_DIR "/docs/storage-format.md");
  for (const char* example : {kIdentity, kSegment, kLabel, kRecords}) EXPECT_THAT(page, HasSubstr(example));
}

}  // namespace
}  // namespace croupier::worker
