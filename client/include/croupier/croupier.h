/* The C API of Croupier, a remote shuffle service. This ABI only grows.
 *
 * Errors:  a function that can fail returns NULL, or an error that the caller frees with croupier_error_free.
 * Options: start each struct from its _INIT macro. Later versions add fields at the end, and `struct_size` tells the
 *          library which ones the caller knows. A NULL pointer to options means the defaults, where there are any.
 * Ranges:  half-open; `end` is the first index past the range.
 * Threads: clients and shuffles are thread-safe. A writer or a reader serves one thread at a time, except for its
 *          cancel function. Handles may be closed in any order, each once its own calls have returned. Closing NULL
 *          does nothing. Handles do not survive fork().
 */
#ifndef CROUPIER_CROUPIER_H_
#define CROUPIER_CROUPIER_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#define CROUPIER_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct croupier_error croupier_error;
typedef struct croupier_client croupier_client;
typedef struct croupier_shuffle croupier_shuffle;
typedef struct croupier_writer croupier_writer;
typedef struct croupier_reader croupier_reader;

/* The library's version, such as "0.1.0". */
CROUPIER_API const char* croupier_version(void);

/* Errors */

typedef enum croupier_code {
  CROUPIER_OK = 0,
  CROUPIER_INVALID = 1,     /* Wrong usage. Repeating the call cannot help. */
  CROUPIER_NOT_FOUND = 2,   /* No such application or shuffle, or not any more. */
  CROUPIER_CONFLICT = 3,    /* The call contradicts what exists: another shape, or another generation. */
  CROUPIER_UNAVAILABLE = 4, /* The master or the workers are away for now. */
  CROUPIER_TIMEOUT = 5,     /* No progress for as long as the client's timeout. */
  CROUPIER_CANCELLED = 6,
  CROUPIER_LOST = 7, /* Data is gone. Run the maps of croupier_error_lost_maps again. */
  CROUPIER_NO_SPACE = 8,
  CROUPIER_IO = 9,
  CROUPIER_CORRUPT = 10,
  CROUPIER_INTERNAL = 11,
  CROUPIER_DENIED = 12,    /* The token is missing or expired, or the application is another user's. */
  CROUPIER_OVER_QUOTA = 13 /* The user stores too much, or has too many applications. */
} croupier_code;

/* CROUPIER_OK for NULL. */
CROUPIER_API croupier_code croupier_error_code(const croupier_error* error);
/* What failed, where, and what to do. It lives as long as the error. */
CROUPIER_API const char* croupier_error_message(const croupier_error* error);
/* The maps to run again, ascending, and their number in `count`. They live as long as the error. */
CROUPIER_API const uint32_t* croupier_error_lost_maps(const croupier_error* error, size_t* count);
CROUPIER_API void croupier_error_free(croupier_error* error);

/* Clients: one application's connections, memory budget and lease. A process needs only one for each application. */

typedef struct croupier_client_options {
  size_t struct_size;
  const char* application; /* Required: 1 to 256 bytes of printable UTF-8 without '/'. */
  const char* masters;     /* "HOST:PORT[,HOST:PORT...]". NULL or empty: $CROUPIER_MASTER, else 127.0.0.1:9097. */
  uint64_t timeout_ms;     /* The longest wait without progress. 0: 60 s. */
  uint64_t memory_bytes;   /* For all writers and readers together; at least 8 MiB. 0: 256 MiB. */
  /* Both files are read again when they change. NULL or empty: the variable that is named, else none. */
  const char* token_file;  /* Holds what `croupier token` printed. $CROUPIER_TOKEN_FILE. */
  const char* tls_ca_file; /* Turns TLS on, and holds the authorities to trust, in PEM. $CROUPIER_TLS_CA_FILE. */
  const char* worker_tags; /* "TAG[,TAG...]": the shuffles that it creates use only workers with all of these. */
} croupier_client_options;
#define CROUPIER_CLIENT_OPTIONS_INIT \
  { sizeof(croupier_client_options), NULL, NULL, 0, 0, NULL, NULL, NULL }

/* Checks the options. It does not wait for the master. */
CROUPIER_API croupier_error* croupier_client_open(const croupier_client_options* options, croupier_client** client);
/* The application and its data stay until they are deleted or the lease ends. */
CROUPIER_API void croupier_client_close(croupier_client* client);
/* Deletes the application with all its shuffles. CROUPIER_NOT_FOUND if there is none. */
CROUPIER_API croupier_error* croupier_application_delete(croupier_client* client);

/* Shuffles */

typedef struct croupier_shuffle_options {
  size_t struct_size;
  uint32_t maps;       /* 0 to 10,000,000. */
  uint32_t partitions; /* 1 to 1,000,000. */
  uint32_t replicas;   /* 1 to 3. */
  uint64_t keep_ms;    /* How long the application outlives its last client. 0: one hour. */
} croupier_shuffle_options;
#define CROUPIER_SHUFFLE_OPTIONS_INIT \
  { sizeof(croupier_shuffle_options), 0, 0, 1, 0 }

/* Opens the shuffle instead if it exists with the same shape. CROUPIER_CONFLICT if it has another. */
CROUPIER_API croupier_error* croupier_shuffle_create(croupier_client* client, uint64_t id,
                                                     const croupier_shuffle_options* options,
                                                     croupier_shuffle** shuffle);
CROUPIER_API croupier_error* croupier_shuffle_open(croupier_client* client, uint64_t id, croupier_shuffle** shuffle);
CROUPIER_API uint32_t croupier_shuffle_maps(const croupier_shuffle* shuffle);
CROUPIER_API uint32_t croupier_shuffle_partitions(const croupier_shuffle* shuffle);
CROUPIER_API uint32_t croupier_shuffle_replicas(const croupier_shuffle* shuffle);
/* Deletes the shuffle and its data. The handle must still be closed. Deleting twice succeeds. */
CROUPIER_API croupier_error* croupier_shuffle_delete(croupier_shuffle* shuffle);
CROUPIER_API void croupier_shuffle_close(croupier_shuffle* shuffle);

/* Writers: one attempt of one map. */

enum { CROUPIER_CODEC_LZ4 = 0, CROUPIER_CODEC_NONE = 1, CROUPIER_CODEC_ZSTD = 2 };

typedef struct croupier_writer_options {
  size_t struct_size;
  uint32_t map;
  uint32_t codec;   /* A CROUPIER_CODEC_ constant. */
  uint64_t attempt; /* Any number. Readers that name exact attempts use it. */
} croupier_writer_options;
#define CROUPIER_WRITER_OPTIONS_INIT \
  { sizeof(croupier_writer_options), 0, CROUPIER_CODEC_LZ4, 0 }

CROUPIER_API croupier_error* croupier_writer_open(croupier_shuffle* shuffle, const croupier_writer_options* options,
                                                  croupier_writer** writer);
/* Adds a batch of at most 2 GiB, which a reader gets whole. `data` is not used after the call. An empty batch adds
 * nothing. After any error but CROUPIER_INVALID, the attempt has failed and cannot commit. */
CROUPIER_API croupier_error* croupier_writer_write(croupier_writer* writer, uint32_t partition, const void* data,
                                                   size_t size);
/* Makes all batches readable, or none. `chosen`, unless NULL, tells whether the master chose this attempt for its map.
 */
CROUPIER_API croupier_error* croupier_writer_commit(croupier_writer* writer, int* chosen);
/* Gives up an attempt that has not committed, and frees its memory. Nobody will read what it wrote. */
CROUPIER_API void croupier_writer_abort(croupier_writer* writer);
/* From any thread: makes the current call and all later ones fail with CROUPIER_CANCELLED. */
CROUPIER_API void croupier_writer_cancel(croupier_writer* writer);
/* Aborts the attempt unless it has committed. */
CROUPIER_API void croupier_writer_close(croupier_writer* writer);

/* Readers: a range of partitions, from a range of maps or from exact attempts. */

#define CROUPIER_END UINT32_MAX            /* As the end of a range: up to the last map or partition. */
#define CROUPIER_ANY_GENERATION UINT64_MAX /* Whichever attempts the master has chosen now. */

typedef struct croupier_attempt {
  uint32_t map;
  uint64_t attempt;
} croupier_attempt;

typedef struct croupier_reader_options {
  size_t struct_size;
  uint32_t partition_begin;
  uint32_t partition_end;
  /* The master's choice for each of these maps. The read waits for those that have not committed, up to the timeout. */
  uint32_t map_begin;
  uint32_t map_end;
  uint64_t generation; /* The read fails with CROUPIER_CONFLICT unless the master's choices are of this generation. */
  /* Unless NULL: read just these committed attempts, at most one for each map. Leave the three fields above alone. */
  const croupier_attempt* attempts;
  size_t attempt_count;
} croupier_reader_options;
#define CROUPIER_READER_OPTIONS_INIT \
  { sizeof(croupier_reader_options), 0, CROUPIER_END, 0, CROUPIER_END, CROUPIER_ANY_GENERATION, NULL, 0 }

/* One or more whole batches that one map wrote to one partition, joined in the order of their writing. */
typedef struct croupier_batches {
  uint32_t partition;
  uint32_t map;
  const void* data; /* Not aligned. Valid until the reader's next call to next or close. */
  size_t size;      /* 0 at the end of the read, and only then. */
} croupier_batches;

/* Checks the options. It waits for nothing. */
CROUPIER_API croupier_error* croupier_reader_open(croupier_shuffle* shuffle, const croupier_reader_options* options,
                                                  croupier_reader** reader);
/* Partitions and maps come in no promised order; one map's batches for one partition come in order. The results are
 * complete only once the end is reached. After an error, discard them all. */
CROUPIER_API croupier_error* croupier_reader_next(croupier_reader* reader, croupier_batches* batches);
/* The generation of the choices that this read uses. Before the first result, it waits for the maps as next does. */
CROUPIER_API croupier_error* croupier_reader_generation(croupier_reader* reader, uint64_t* generation);
/* From any thread: makes the current call and all later ones fail with CROUPIER_CANCELLED. */
CROUPIER_API void croupier_reader_cancel(croupier_reader* reader);
CROUPIER_API void croupier_reader_close(croupier_reader* reader);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* CROUPIER_CROUPIER_H_ */
