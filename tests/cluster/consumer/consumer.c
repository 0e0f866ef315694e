/* Shuffles two maps into two partitions as the application that its argument names, and prints each partition. */

#include <croupier/croupier.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMaps = 2, kPartitions = 2 };

static const char* const kBatches[kMaps][kPartitions] = {{" ace", " two"}, {" king", " queen"}};

static void Check(croupier_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", croupier_error_message(error));
  croupier_error_free(error);
  exit(1);
}

static void WriteMap(croupier_shuffle* shuffle, uint32_t map) {
  croupier_writer_options options = CROUPIER_WRITER_OPTIONS_INIT;
  croupier_writer* writer = NULL;
  options.map = map;
  Check(croupier_writer_open(shuffle, &options, &writer));
  for (uint32_t partition = 0; partition < kPartitions; ++partition) {
    Check(croupier_writer_write(writer, partition, kBatches[map][partition], strlen(kBatches[map][partition])));
  }
  Check(croupier_writer_commit(writer, NULL));
  croupier_writer_close(writer);
}

static void PrintSlice(croupier_shuffle* shuffle, uint32_t partition, uint32_t map) {
  croupier_reader_options options = CROUPIER_READER_OPTIONS_INIT;
  croupier_reader* reader = NULL;
  croupier_batches batches;
  options.partition_begin = partition;
  options.partition_end = partition + 1;
  options.map_begin = map;
  options.map_end = map + 1;
  Check(croupier_reader_open(shuffle, &options, &reader));
  while (Check(croupier_reader_next(reader, &batches)), batches.size > 0) fwrite(batches.data, 1, batches.size, stdout);
  croupier_reader_close(reader);
}

int main(int argc, char** argv) {
  croupier_client_options client_options = CROUPIER_CLIENT_OPTIONS_INIT;
  croupier_shuffle_options shape = CROUPIER_SHUFFLE_OPTIONS_INIT;
  croupier_client* client = NULL;
  croupier_shuffle* shuffle = NULL;
  if (argc != 2) return 2;

  client_options.application = argv[1];
  Check(croupier_client_open(&client_options, &client));
  shape.maps = kMaps;
  shape.partitions = kPartitions;
  Check(croupier_shuffle_create(client, 0, &shape, &shuffle));
  for (uint32_t map = 0; map < kMaps; ++map) WriteMap(shuffle, map);

  printf("%s:", argv[1]);
  for (uint32_t partition = 0; partition < kPartitions; ++partition) {
    for (uint32_t map = 0; map < kMaps; ++map) PrintSlice(shuffle, partition, map);
    fputs(partition + 1 < kPartitions ? " |" : "\n", stdout);
  }

  croupier_shuffle_close(shuffle);
  Check(croupier_application_delete(client));
  croupier_client_close(client);
  return 0;
}
