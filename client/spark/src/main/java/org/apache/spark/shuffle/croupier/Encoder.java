package org.apache.spark.shuffle.croupier;

import java.io.IOException;

/**
 * Turns records into batches, which must stay readable when those of many maps and partitions are
 * joined in any order. It is done with a record when {@link #add} returns.
 */
interface Encoder {
  void add(int partition, Object key, Object value) throws IOException;

  /** Passes on what it still holds. */
  void finish() throws IOException;
}
