package org.apache.spark.shuffle.croupier;

import java.io.Serializable;
import java.nio.charset.StandardCharsets;

/**
 * The C API, as jni/native.cc passes it on. Failures are {@link CroupierException}s. Keep each
 * pointer in a {@link Pointer}.
 *
 * <p>A new option of the C API needs a field here, its line in native.cc, and its setting in {@link
 * Settings}.
 */
final class Native {
  static final int CODEC_LZ4 = 0;
  static final int CODEC_NONE = 1;
  static final int CODEC_ZSTD = 2;

  /** croupier_client_options. */
  static final class ClientOptions {
    byte[] application;
    byte[] masters;
    byte[] tokenFile;
    byte[] tlsCaFile;
    byte[] workerTags;
    long timeoutMs;
    long memoryBytes;
  }

  /** croupier_shuffle_options. */
  static final class ShuffleOptions implements Serializable {
    private static final long serialVersionUID = 1;

    long maps;
    long partitions;
    long replicas;
    long keepMs;
  }

  private Native() {}

  static byte[] utf8(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static native long openClient(ClientOptions options);

  static native void deleteApplication(long client);

  static native void closeClient(long client);

  /** Opens the shuffle instead if it exists. */
  static native long createShuffle(long client, int id, ShuffleOptions options);

  static native void deleteShuffle(long client, int id);

  static native void closeShuffle(long shuffle);

  static native long openWriter(long shuffle, int map, long attempt, int codec);

  /** Writes all the batches of a {@link BatchBuffer}. */
  static native void write(long writer, byte[] batches, int size);

  static native void commit(long writer);

  static native void cancelWriter(long writer);

  static native void closeWriter(long writer);

  /** Reads partitions from begin to before end, of one or more pairs of map index and attempt. */
  static native long openReader(long shuffle, int begin, int end, long[] mapsAndAttempts);

  /** As InputStream.read, over all the batches one after another. */
  static native int read(long reader, byte[] to, int offset, int room);

  static native void cancelReader(long reader);

  static native void closeReader(long reader);
}
