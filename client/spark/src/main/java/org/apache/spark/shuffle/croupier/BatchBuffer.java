package org.apache.spark.shuffle.croupier;

import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;
import org.apache.spark.unsafe.Platform;

/**
 * Gathers batches for any partitions, so that many cross into native code at once. Each follows its
 * partition and its size, as two ints in the machine's byte order. What is written between {@link
 * #begin} and {@link #end} is one batch.
 */
final class BatchBuffer extends OutputStream {
  static final int HEADER = 8;
  private static final int FIRST_CAPACITY = 8 << 10;
  private static final int MAX_CAPACITY = Integer.MAX_VALUE - 16;

  interface Sink {
    void accept(byte[] batches, int size) throws IOException;

    /** No more batches follow. */
    void finish() throws IOException;
  }

  private final int drainAt;
  private final Sink sink;
  private byte[] bytes = new byte[FIRST_CAPACITY];
  private int size;
  private int start;

  BatchBuffer(int drainAt, Sink sink) {
    this.drainAt = drainAt;
    this.sink = sink;
  }

  static int partitionAt(byte[] batches, int header) {
    return Platform.getInt(batches, Platform.BYTE_ARRAY_OFFSET + (long) header);
  }

  static int sizeAt(byte[] batches, int header) {
    return Platform.getInt(batches, Platform.BYTE_ARRAY_OFFSET + 4L + header);
  }

  void begin(int partition) {
    start = reserve(HEADER);
    Platform.putInt(bytes, Platform.BYTE_ARRAY_OFFSET + (long) start, partition);
  }

  void end() throws IOException {
    Platform.putInt(bytes, Platform.BYTE_ARRAY_OFFSET + 4L + start, size - start - HEADER);
    if (size >= drainAt) {
      drain();
    }
  }

  /** Drops the batch that was begun. */
  void discard() {
    size = start;
  }

  /** Begins a batch that starts with the length of its rest, as {@link Frames} reads it. */
  void beginFrame(int partition) {
    begin(partition);
    reserve(Integer.BYTES);
  }

  void endFrame() throws IOException {
    int prefix = start + HEADER;
    putBigEndian(prefix, size - prefix - Integer.BYTES);
    end();
  }

  /** Adds a whole frame from the heap or from off it, where {@code base} is null. */
  void addFrame(int partition, Object base, long offset, int length) throws IOException {
    beginFrame(partition);
    int at = reserve(length);
    Platform.copyMemory(base, offset, bytes, Platform.BYTE_ARRAY_OFFSET + (long) at, length);
    endFrame();
  }

  @Override
  public void write(int value) {
    int at = reserve(1);
    bytes[at] = (byte) value;
  }

  @Override
  public void write(byte[] from, int offset, int length) {
    int at = reserve(length);
    System.arraycopy(from, offset, bytes, at, length);
  }

  void finish() throws IOException {
    if (size > 0) {
      drain();
    }
    sink.finish();
  }

  private void putBigEndian(int at, int value) {
    bytes[at] = (byte) (value >>> 24);
    bytes[at + 1] = (byte) (value >>> 16);
    bytes[at + 2] = (byte) (value >>> 8);
    bytes[at + 3] = (byte) value;
  }

  /** Returns where the new bytes go. It may replace the array. */
  private int reserve(int length) {
    if (length > bytes.length - size) {
      long needed = (long) size + length;
      if (needed > MAX_CAPACITY) {
        throw new IllegalArgumentException(
            "a shuffle record is past Croupier's limit of 2 GiB; split it");
      }
      bytes = Arrays.copyOf(bytes, (int) Math.min(needed + needed / 2, MAX_CAPACITY));
    }
    size += length;
    return size - length;
  }

  private void drain() throws IOException {
    sink.accept(bytes, size);
    size = 0;
    if (bytes.length > 4L * drainAt) {
      bytes = new byte[FIRST_CAPACITY]; // A huge record has passed.
    }
  }
}
