package croupier;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.deploy.master.Master;
import org.apache.spark.deploy.worker.Worker;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.util.TaskCompletionListener;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import scala.Option;

/**
 * Speculation and dynamic allocation. Spark speculates only on another host, so its two workers
 * have different addresses.
 */
class SchedulingTest {
  private static final List<RpcEnv> standalone = new ArrayList<>();
  private static Service service;
  private static String master;

  @BeforeAll
  static void start() throws Exception {
    Job.learnExpected();
    service = new Service();
    SparkConf conf = Session.conf("local");
    standalone.add(Master.startRpcEnvAndEndpoint("127.0.0.1", 0, 0, conf)._1());
    master = standalone.get(0).address().toSparkURL();
    for (int i = 1; i <= 2; i++) {
      standalone.add(
          0,
          Worker.startRpcEnvAndEndpoint(
              "127.0.0." + i,
              0,
              0,
              1,
              2048,
              new String[] {master},
              null,
              Option.apply(i),
              conf,
              Option.empty()));
    }
  }

  @AfterAll
  static void stop() throws Exception {
    try (Service stopped = service) {
      standalone.forEach(RpcEnv::shutdown);
      standalone.forEach(RpcEnv::awaitTermination);
    }
  }

  @Test
  void theCopyThatSparkAcceptsIsRead() throws Exception {
    SparkConf conf =
        service
            .pluggedInto(Session.conf(master))
            .set("spark.speculation", "true")
            .set("spark.speculation.quantile", "0.5")
            .set("spark.speculation.multiplier", "1")
            .set("spark.speculation.efficiency.enabled", "false");
    try (Session session = new Session(conf)) {
      session.awaitExecutors(2);
      JavaRDD<Integer> attempts =
          session
              .spark
              .parallelize(List.of(0, 1), 2)
              .flatMap(
                  map -> {
                    int attempt = TaskContext.get().attemptNumber();
                    if (map == 1 && attempt == 0) {
                      TaskContext.get()
                          .addTaskCompletionListener(
                              (TaskCompletionListener) SchedulingTest::lingerAfterCommit);
                    }
                    return Collections.nCopies(1000 * map, attempt).iterator();
                  });
      assertEquals(Collections.nCopies(1000, 1), attempts.repartition(3).collect());
      assertTrue(
          session.tasks().stream()
              .anyMatch(task -> task.taskInfo().speculative() && task.taskInfo().successful()));
    }
  }

  @Test
  void idleExecutorsAllGoAndNothingIsRecomputed() throws Exception {
    SparkConf conf =
        service
            .pluggedInto(Session.conf(master))
            .set("spark.dynamicAllocation.enabled", "true")
            .set("spark.dynamicAllocation.maxExecutors", "1")
            .set("spark.dynamicAllocation.executorIdleTimeout", "2s")
            .set("spark.executor.cores", "1");
    try (Session session = new Session(conf)) {
      JavaPairRDD<Integer, Integer> sums = Job.twoStages(session, Gate.OPEN, Gate.OPEN);
      assertEquals(Job.TWO_STAGES.expected(), Support.digest(sums.collect()));
      session.awaitExecutors(0);
      assertEquals(Job.TWO_STAGES.expected(), Support.digest(sums.collect()));
      assertEquals(8, session.finishedMaps());
    }
  }

  private static void lingerAfterCommit(TaskContext task) {
    try {
      Support.waitUntil("Spark kills the slow copy", task::isInterrupted);
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
  }
}
