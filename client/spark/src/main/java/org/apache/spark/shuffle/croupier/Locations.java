package org.apache.spark.shuffle.croupier;

import org.apache.spark.storage.BlockManagerId;

/**
 * Makes up the place where Spark believes a map's output to be: one executor and host for each
 * attempt of a stage.
 *
 * <p>No real executor's loss touches it. When one fetch from it fails, Spark drops everything that
 * it held, and so runs all of that attempt's maps again in one retry. That is right, since nearly
 * every map has data on every worker.
 */
final class Locations {
  private static final String DOMAIN = ".croupier.invalid";

  private Locations() {}

  static String host(int stage, int attempt) {
    return "stage-" + stage + "-" + attempt + DOMAIN;
  }

  static BlockManagerId of(int stage, int attempt) {
    String host = host(stage, attempt);
    return BlockManagerId.apply(host, host, 1, scala.Option.empty());
  }

  static boolean isMadeUp(BlockManagerId location) {
    return location != null && location.host().endsWith(DOMAIN);
  }
}
