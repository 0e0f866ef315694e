package croupier;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.Reference;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.api.java.JavaRDD;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** With spark.io.encryption.enabled, and two replicas. */
class EncryptionTest {
  private static Service service;
  private static Session session;

  @BeforeAll
  static void start() throws Exception {
    Job.learnExpected();
    service = new Service();
    session =
        new Session(
            service
                .pluggedInto(Session.conf(Session.CLUSTER))
                .set("spark.io.encryption.enabled", "true")
                .set("spark.croupier.replicas", "2"));
  }

  @AfterAll
  static void stop() throws Exception {
    try (Service stopped = service) {
      session.close();
    }
  }

  @ParameterizedTest
  @EnumSource(
      names = {"SKEW_JOIN", "SQL_HUGE_ROWS", "JAVA_GROUPS", "KRYO_COMBINED", "RDD_HUGE_RECORDS"})
  void givesTheAnswerOfSparksOwnShuffle(Job job) throws Exception {
    assertEquals(job.expected(), job.run(session));
  }

  @Test
  void workersGetCompressedCiphertext() throws Exception {
    String text = "a secret of the test; ";
    session.forgetTasks();
    JavaRDD<String> shuffled =
        session.spark.parallelize(List.of(1), 1).map(i -> text.repeat(1000)).repartition(1);
    assertEquals(List.of(text.repeat(1000)), shuffled.collect());
    assertFalse(service.holds(text));
    Reference.reachabilityFence(shuffled); // Or Spark might delete the shuffle.
    long written = session.tasks().get(0).taskMetrics().shuffleWriteMetrics().bytesWritten();
    assertTrue(written < 100 * text.length(), written + " bytes");
  }

  @Test
  void aReplicaSavesTheRerun() throws Exception {
    session.forgetTasks();
    Gate reducers = Gate.closed();
    Future<List<?>> job =
        Session.inBackground(() -> Job.twoStages(session, Gate.OPEN, reducers).collect());
    reducers.awaitBoth();
    service.workers.get(0).replace();
    reducers.open();
    assertEquals(Job.TWO_STAGES.expected(), Support.digest(Session.resultOf(job)));
    assertEquals(8, session.finishedMaps());
  }
}
