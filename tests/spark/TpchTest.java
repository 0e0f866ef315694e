package croupier;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * The TPC-H queries, as Spark's own tests spell them, give the rows that they give with Spark's own
 * shuffle.
 */
class TpchTest {
  private static final Map<Integer, String> EXPECTED = new HashMap<>();
  private static Service service;
  private static Session session;

  static IntStream queries() {
    return IntStream.rangeClosed(1, 22);
  }

  @BeforeAll
  static void start() throws Exception {
    try (Session reference = open(Session.conf("local[2]"))) {
      for (int query : queries().toArray()) {
        EXPECTED.put(query, Support.digest(run(reference, query)));
      }
    }
    service = new Service();
    session = open(service.pluggedInto(Session.conf(Session.CLUSTER)));
  }

  @AfterAll
  static void stop() throws Exception {
    try (Service stopped = service) {
      session.close();
    }
  }

  @ParameterizedTest
  @MethodSource("queries")
  void givesTheSameRows(int query) throws Exception {
    session.forgetTasks();
    List<Row> rows = run(session, query);
    assertFalse(rows.isEmpty());
    assertEquals(EXPECTED.get(query), Support.digest(rows));
    assertTrue(session.finishedMaps() > 0);
    assertTrue(
        session.tasks().stream()
            .allMatch(task -> task.taskMetrics().shuffleReadMetrics().localBlocksFetched() == 0));
  }

  private static Session open(SparkConf conf) throws Exception {
    Session opened =
        new Session(
            conf.set("spark.sql.shuffle.partitions", "200")
                .set("spark.executor.memory", "2g")
                .remove("spark.executor.extraJavaOptions"));
    for (String table :
        "customer lineitem nation orders part partsupp region supplier".split(" ")) {
      opened
          .sql
          .read()
          .parquet(System.getProperty("tpch.tables") + "/" + table + ".parquet")
          .createTempView(table);
    }
    return opened;
  }

  private static List<Row> run(Session on, int query) throws Exception {
    try (FileSystem jar = FileSystems.newFileSystem(Path.of(System.getProperty("tpch.queries")))) {
      return on.sql.sql(Files.readString(jar.getPath("tpch/q" + query + ".sql"))).collectAsList();
    }
  }
}
