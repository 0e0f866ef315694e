package croupier;

import java.lang.ref.Reference;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.shuffle.croupier.CroupierShuffleManager;

/** A program for JVMs of their own. Spark's settings come as system properties. */
public final class Probe {
  private Probe() {}

  /**
   * The argument is "load", "shuffle", or "hang" for a shuffle after which it waits to be killed.
   */
  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("load")) {
      new CroupierShuffleManager(new SparkConf(), true);
      System.out.println("loaded");
      Runtime.getRuntime().halt(0); // So that Spark does not clean up for it.
    }
    try (JavaSparkContext spark = new JavaSparkContext()) {
      var shuffled = spark.parallelize(List.of(1, 2, 3, 4), 2).repartition(3);
      System.out.println("sum " + shuffled.reduce(Integer::sum));
      if (arguments[0].equals("hang")) {
        Thread.sleep(1000 * Support.PATIENCE_SECONDS);
      }
      Reference.reachabilityFence(shuffled); // Or Spark might delete the shuffle.
    }
  }
}
