// Counts the words of a file through shuffle 0 of an application. A word is a run of bytes between ASCII white space.
// Each task is a process of its own, and finds the cluster through $CROUPIER_MASTER:
//
//   croupier create words/0 --maps 2 --partitions 2
//   for map in 0 1; do word_count map words $map book.txt & done
//   for partition in 0 1; do word_count reduce words $partition; done

#include <algorithm>
#include <charconv>
#include <croupier/croupier.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <unordered_map>

namespace {

bool IsSpace(int byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

// Sends each word that starts in this map's share of the file to the partition of its hash.
void Map(const croupier::Shuffle& shuffle, std::uint32_t map, const std::filesystem::path& path) {
  // A task that runs again is a new attempt. Readers get only one attempt of each map.
  croupier::Writer writer = shuffle.OpenWriter({.map = map, .attempt = std::random_device()()});
  const std::uint32_t partitions = shuffle.partitions();

  const std::uint64_t share = std::filesystem::file_size(path) / shuffle.maps() + 1;
  std::uint64_t position = share * map;
  const std::uint64_t end = position + share;
  std::filebuf file;
  if (file.open(path, std::ios::in) == nullptr) throw std::runtime_error("cannot open " + path.string());

  std::string word;
  const auto take_word = [&] {  // And the byte that ends it.
    word.clear();
    for (int byte = file.sbumpc(); byte != EOF && !IsSpace(byte); byte = file.sbumpc()) word += static_cast<char>(byte);
    position += word.size() + 1;
  };
  if (map > 0) {  // A word that covers the byte before this share belongs to an earlier map.
    file.pubseekpos(static_cast<std::streamoff>(--position));
    take_word();
  }
  while (position < end) {
    take_word();
    if (word.empty()) continue;
    word += '\n';
    writer.Write(std::hash<std::string>()(word) % partitions, word);
  }
  writer.Commit();
}

// Prints "COUNT WORD" for each word of the partition.
void Reduce(const croupier::Shuffle& shuffle, std::uint32_t partition) {
  std::unordered_map<std::string, std::uint64_t> counts;
  croupier::Reader reader = shuffle.OpenReader({.partitions = {partition, partition + 1}});
  while (const auto batches = reader.Next()) {
    // A batch is never divided, so this is whole words.
    for (std::string_view words = batches->data; !words.empty();) {
      const std::string_view word = words.substr(0, words.find('\n'));
      ++counts[std::string(word)];
      words.remove_prefix(std::min(word.size() + 1, words.size()));
    }
  }
  // Only the end of the read shows that the counts are complete.
  for (const auto& [word, count] : counts) std::cout << count << ' ' << word << '\n';
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
}

bool Parse(std::string_view text, std::uint32_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

}  // namespace

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  const bool map = argc == 5 && argv[1] == std::string_view("map");
  const bool reduce = argc == 4 && argv[1] == std::string_view("reduce");
  std::uint32_t index = 0;
  if (!(map || reduce) || !Parse(argv[3], index)) {
    std::cerr << "Usage: word_count map APP MAP FILE\n       word_count reduce APP PARTITION\n";
    return 2;
  }
  try {
    const croupier::Client client({.application = argv[2]});
    const croupier::Shuffle shuffle = client.OpenShuffle(0);
    map ? Map(shuffle, index, argv[4]) : Reduce(shuffle, index);
    return 0;
  } catch (const croupier::Error& error) {
    std::cerr << "word_count: " << error.what() << '\n';
    // After a loss, a scheduler would run error.lost_maps() again, and then this task.
    return error.code() == CROUPIER_LOST ? 3 : error.code() == CROUPIER_INVALID ? 2 : 1;
  } catch (const std::exception& error) {
    std::cerr << "word_count: " << error.what() << '\n';
    return 1;
  }
}
