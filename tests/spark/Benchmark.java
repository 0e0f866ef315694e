package croupier;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.croupier.CroupierShuffleManager;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;

/**
 * Times one query with Spark's own shuffle and with Croupier, in turns, on the same warm executors.
 * Takes the rounds and the scale. Prints maps, partitions, Spark's seconds and Croupier's.
 */
public final class Benchmark {
  private static final long ROWS =
      15_000_000; // Of 100 bytes each, with the length and the null bits.
  private static final int COLUMNS = 11;
  private static final int[][] SHAPES = {{16, 200}, {200, 200}, {200, 5000}};

  private static final List<Integer> shuffles = new ArrayList<>();
  private static volatile boolean useCroupier;

  private record Run(double seconds, Row answer) {}

  /** Lets the driver choose the manager for each shuffle. */
  public static final class Either extends SortShuffleManager {
    private final CroupierShuffleManager croupier;

    public Either(SparkConf conf, boolean isDriver) {
      super(conf);
      croupier = new CroupierShuffleManager(conf, isDriver);
    }

    @Override
    public synchronized <K, V, C> ShuffleHandle registerShuffle(
        int id, ShuffleDependency<K, V, C> dependency) {
      shuffles.add(id);
      return useCroupier
          ? croupier.registerShuffle(id, dependency)
          : super.registerShuffle(id, dependency);
    }

    @Override
    public <K, V> ShuffleWriter<K, V> getWriter(
        ShuffleHandle handle, long map, TaskContext task, ShuffleWriteMetricsReporter metrics) {
      return isCroupiers(handle)
          ? croupier.getWriter(handle, map, task, metrics)
          : super.getWriter(handle, map, task, metrics);
    }

    @Override
    public <K, C> ShuffleReader<K, C> getReader(
        ShuffleHandle handle,
        int startMap,
        int endMap,
        int start,
        int end,
        TaskContext task,
        ShuffleReadMetricsReporter metrics) {
      return isCroupiers(handle)
          ? croupier.getReader(handle, startMap, endMap, start, end, task, metrics)
          : super.getReader(handle, startMap, endMap, start, end, task, metrics);
    }

    @Override
    public boolean unregisterShuffle(int id) {
      return croupier.unregisterShuffle(id) & super.unregisterShuffle(id);
    }

    @Override
    public void stop() {
      croupier.stop();
      super.stop();
    }

    private static boolean isCroupiers(ShuffleHandle handle) {
      return handle.getClass().getPackage() == CroupierShuffleManager.class.getPackage();
    }
  }

  private Benchmark() {}

  public static void main(String[] arguments) throws Exception {
    int rounds = Integer.parseInt(arguments[0]);
    long rows = (long) (ROWS * Double.parseDouble(arguments[1]));
    try (Service service = new Service("512MiB", "30s");
        Session session =
            new Session(
                service
                    .pluggedInto(Session.conf(Session.CLUSTER))
                    .set("spark.shuffle.manager", Either.class.getName())
                    .set("spark.executor.memory", "2g")
                    .remove("spark.executor.extraJavaOptions"))) {
      for (int[] shape : SHAPES) {
        run(session, false, rows / 5, 16, shape[1]);
        run(session, true, rows / 5, 16, shape[1]);
      }
      for (int[] shape : SHAPES) {
        for (int round = 0; round < rounds; round++) {
          compare(session, round % 2 == 0, rows, shape[0], shape[1]);
        }
      }
    }
  }

  private static void compare(
      Session session, boolean croupierFirst, long rows, int maps, int partitions)
      throws Exception {
    Run first = run(session, croupierFirst, rows, maps, partitions);
    Run second = run(session, !croupierFirst, rows, maps, partitions);
    if (!first.answer().equals(second.answer())) {
      throw new AssertionError("the answers differ: " + first + ", " + second);
    }
    double croupier = (croupierFirst ? first : second).seconds();
    double spark = (croupierFirst ? second : first).seconds();
    System.out.printf(Locale.ROOT, "%d %d %.3f %.3f%n", maps, partitions, spark, croupier);
  }

  private static Run run(Session session, boolean onCroupier, long rows, int maps, int partitions)
      throws Exception {
    useCroupier = onCroupier;
    session.forgetTasks();
    long began = System.nanoTime();
    Row answer =
        session
            .sql
            .range(0, rows, 1, maps)
            .selectExpr(columns("xxhash64(id, #) as c#"))
            .repartition(partitions, functions.col("c0"))
            .selectExpr(columns("bit_xor(c#)"))
            .collectAsList()
            .get(0);
    double seconds = (System.nanoTime() - began) / 1e9;

    long written =
        session.tasks().stream()
            .mapToLong(task -> task.taskMetrics().shuffleWriteMetrics().bytesWritten())
            .sum();
    if (written < rows * COLUMNS * Long.BYTES) {
      throw new AssertionError("only " + written + " bytes were shuffled");
    }
    shuffles.forEach(id -> session.spark.sc().cleaner().get().doCleanupShuffle(id, true));
    shuffles.clear();
    return new Run(seconds, answer);
  }

  private static String[] columns(String pattern) {
    return IntStream.range(0, COLUMNS)
        .mapToObj(i -> pattern.replace("#", Integer.toString(i)))
        .toArray(String[]::new);
  }
}
