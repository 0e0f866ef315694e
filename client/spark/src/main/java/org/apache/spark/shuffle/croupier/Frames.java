package org.apache.spark.shuffle.croupier;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Iterator;
import java.util.NoSuchElementException;

/**
 * Splits a stream into frames, each of which follows its length as a big-endian int. Asking for one
 * ends the one before.
 */
final class Frames implements Iterator<InputStream> {
  private final DataInputStream in;
  private Frame current = new Frame(0);
  private Frame next;

  private final class Frame extends InputStream {
    private int left;

    Frame(int length) {
      left = length;
    }

    @Override
    public int read() throws IOException {
      if (left == 0) {
        return -1;
      }
      left--;
      return checked(in.read());
    }

    @Override
    public int read(byte[] to, int offset, int room) throws IOException {
      if (room == 0) {
        return 0;
      }
      if (left == 0) {
        return -1;
      }
      int count = checked(in.read(to, offset, Math.min(room, left)));
      left -= count;
      return count;
    }
  }

  Frames(InputStream in) {
    this.in = new DataInputStream(new BufferedInputStream(in));
  }

  @Override
  public boolean hasNext() {
    try {
      if (next == null) {
        current.skip(current.left); // A decoder need not read its own trailer.
        int first = in.read();
        if (first >= 0) {
          next = new Frame(first << 24 | in.readUnsignedByte() << 16 | in.readUnsignedShort());
        }
      }
      return next != null;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public InputStream next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    current = next;
    next = null;
    return current;
  }

  /** Not an EOFException, which a deserializer would take for the regular end. */
  private static int checked(int result) throws IOException {
    if (result < 0) {
      throw new IOException("shuffle data ends inside a frame");
    }
    return result;
  }
}
