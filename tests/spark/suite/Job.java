package croupier;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.udf;

import com.esotericsoftware.kryo.Kryo;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.rdd.ShuffledRDD;
import org.apache.spark.serializer.JavaSerializer;
import org.apache.spark.serializer.KryoRegistrator;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.types.DataTypes;
import scala.Tuple2;

/** Jobs that must give the same digest with Croupier as with Spark's own shuffle. */
enum Job {
  SQL_AGGREGATE(s -> rows(s).groupBy("k").agg(Map.of("text", "max", "id", "sum")).collectAsList()),
  SQL_SORT(s -> numbered(rows(s).orderBy("text", "id").collectAsList())),
  SQL_ROUND_ROBIN_AND_WINDOW(
      s ->
          rows(s)
              .repartition(7)
              .selectExpr("*", "rank() over (partition by k order by id)")
              .collectAsList()),
  SQL_NOTHING(
      s ->
          rows(s)
              .where("length(text) > 99")
              .groupBy("k")
              .count()
              .selectExpr("count(*)")
              .collectAsList()),
  SQL_ROWS_WITHOUT_COLUMNS(s -> List.of(rows(s).select().repartition(3).javaRDD().count())),
  SQL_HUGE_ROWS(
      s ->
          s.sql
              .range(0, 6, 1, 2)
              .selectExpr("id", "repeat(md5(string(id)), if(id % 3 = 1, 600000, 1)) as text")
              .repartition(2, col("id"))
              .selectExpr("id", "crc32(text)")
              .collectAsList()),
  COALESCED(s -> coalesced(s).collectAsList()),
  SKEW_JOIN(s -> skewJoin(s).collectAsList()),
  LOCAL_READ(s -> localRead(s).collectAsList()),
  FIVE_SHUFFLES(s -> fiveShuffles(s, Gate.OPEN, Gate.OPEN).collectAsList()),
  TWO_STAGES(s -> twoStages(s, Gate.OPEN, Gate.OPEN).collect()),
  JAVA_GROUPS(s -> groups(s, new JavaSerializer(new SparkConf(false)), 5)),
  JAVA_GROUPS_IN_MANY_PARTITIONS(s -> groups(s, new JavaSerializer(new SparkConf(false)), 201)),
  KRYO_GROUPS(s -> groups(s, new KryoSerializer(new SparkConf(false)), 5)),
  KRYO_WITHOUT_RELOCATION(s -> groups(s, kryoWithoutRelocation(), 5)),
  JAVA_COMBINED(s -> combined(s, new JavaSerializer(new SparkConf(false)))),
  KRYO_COMBINED(s -> combined(s, new KryoSerializer(new SparkConf(false)))),
  RDD_SORT(
      s ->
          numbered(
              numbers(s, 4)
                  .mapToPair(i -> new Tuple2<>(Integer.toHexString(i * 40503), i))
                  .sortByKey(false, 3)
                  .collect())),
  RDD_JOIN_WITH_NULLS(
      s ->
          numbers(s, 3)
              .mapToPair(i -> new Tuple2<>(i == 7 ? null : i, (String) null))
              .join(numbers(s, 2).mapToPair(i -> new Tuple2<>(i == 9 ? null : i, -i)), 3)
              .collect()),
  RDD_REUSED_OBJECT(s -> reusedObject(s)),
  RDD_HUGE_RECORDS(
      s ->
          s.spark
              .parallelize(List.of(1, 20 << 20, 2, 3 << 20, 3), 2)
              .mapToPair(size -> new Tuple2<>(List.of(size), noise(size)))
              .partitionBy(new HashPartitioner(2))
              .mapValues(Arrays::hashCode)
              .collect()),
  RDD_WITHOUT_PARTITIONS(
      s ->
          s.spark
              .<Integer>emptyRDD()
              .mapToPair(i -> new Tuple2<>(i, i))
              .reduceByKey(Integer::sum, 2)
              .collect()),
  RDD_IN_100000_PARTITIONS(
      s ->
          Arrays.asList(
              numbers(s, 2)
                  .mapToPair(i -> new Tuple2<>(i, List.of(i)))
                  .partitionBy(new HashPartitioner(100_000))
                  .collectPartitions(new int[] {0, 4096, 59_999, 99_999})));

  static final int COUNT = 60_000;
  private static final Map<Job, String> EXPECTED = new EnumMap<>(Job.class);

  private interface Body {
    List<?> run(Session session) throws Exception;
  }

  /** Makes Kryo's records depend on those before them. */
  public static final class NoAutoReset implements KryoRegistrator {
    @Override
    public void registerClasses(Kryo kryo) {
      kryo.setAutoReset(false);
    }
  }

  private final Body body;

  Job(Body body) {
    this.body = body;
  }

  /** Runs them all with Spark's own shuffle, once. No other session may be open. */
  static void learnExpected() throws Exception {
    if (EXPECTED.isEmpty()) {
      try (Session session = new Session(Session.conf("local[2]"))) {
        for (Job job : values()) {
          EXPECTED.put(job, job.run(session));
        }
      }
    }
  }

  String expected() {
    return EXPECTED.get(this);
  }

  String run(Session session) throws Exception {
    return Support.digest(body.run(session));
  }

  static Dataset<Row> coalesced(Session session) {
    SparkSession sql = with(session, Map.of("spark.sql.shuffle.partitions", "20000"));
    return rows(sql).groupBy("text").count();
  }

  static Dataset<Row> skewJoin(Session session) {
    SparkSession sql =
        with(
            session,
            Map.of(
                "spark.sql.autoBroadcastJoinThreshold", "-1",
                "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", "100k",
                "spark.sql.adaptive.advisoryPartitionSizeInBytes", "100k"));
    return rows(sql)
        .selectExpr("if(id % 10 < 8, 0, k) as k", "text")
        .join(sql.range(1000).selectExpr("id as k", "-id"), "k");
  }

  static Dataset<Row> localRead(Session session) {
    SparkSession sql =
        with(
            session,
            Map.of(
                "spark.sql.autoBroadcastJoinThreshold",
                "-1",
                "spark.sql.adaptive.autoBroadcastJoinThreshold",
                "100k"));
    return rows(sql).join(sql.range(1000).selectExpr("id as k", "-id"), "k");
  }

  /** One stage of 16 tasks joins five shuffles. */
  static Dataset<Row> fiveShuffles(Session session, Gate maps, Gate reducers) {
    SparkSession sql =
        with(
            session,
            Map.of(
                "spark.sql.autoBroadcastJoinThreshold",
                "-1",
                "spark.sql.adaptive.coalescePartitions.enabled",
                "false"));
    Dataset<Row> joined = sql.range(0, 2000, 1, 4).select(through(maps, col("id")).as("k"));
    for (int i = 1; i < 5; i++) {
      joined =
          joined.join(
              sql.range(0, 2000, 1, 2).selectExpr("(id + " + i + ") % 2000 as k", "id as v" + i),
              "k");
    }
    return joined.withColumn("k", through(reducers, col("k")));
  }

  /** 8 maps and 16 reducers. */
  static JavaPairRDD<Integer, Integer> twoStages(Session session, Gate maps, Gate reducers) {
    return numbers(session, 8)
        .mapToPair(i -> new Tuple2<>(maps.pass(i) % 1000, i))
        .reduceByKey(Integer::sum, 16)
        .mapValues(reducers::pass);
  }

  static JavaRDD<Integer> numbers(Session session, int maps) {
    return session
        .spark
        .parallelize(IntStream.range(0, maps).boxed().toList(), maps)
        .flatMap(map -> IntStream.range(map * COUNT / maps, (map + 1) * COUNT / maps).iterator());
  }

  static byte[] noise(int size) {
    byte[] bytes = new byte[size];
    new Random(size).nextBytes(bytes);
    return bytes;
  }

  /** A session with SQL settings of its own. */
  static SparkSession with(Session session, Map<String, String> settings) {
    SparkSession sql = session.sql.newSession();
    settings.forEach((key, value) -> sql.conf().set(key, value));
    return sql;
  }

  static Column through(Gate gate, Column number) {
    return udf((UDF1<Long, Long>) gate::pass, DataTypes.LongType)
        .asNondeterministic()
        .apply(number);
  }

  private static Dataset<Row> rows(Session session) {
    return rows(session.sql);
  }

  private static Dataset<Row> rows(SparkSession sql) {
    return sql.range(0, COUNT, 1, 6)
        .selectExpr("id", "id % 1000 as k", "if(id % 97 = 0, null, md5(string(id))) as text");
  }

  /** For results whose order matters. */
  private static List<String> numbered(List<?> items) {
    return IntStream.range(0, items.size()).mapToObj(i -> i + " " + items.get(i)).toList();
  }

  private static List<?> groups(Session session, Serializer serializer, int partitions) {
    return numbers(session, 3)
        .mapToPair(i -> new Tuple2<>("key " + i % 500, new Tuple2<>(i, "value")))
        .combineByKey(
            value -> new ArrayList<>(List.of(value._1())),
            (list, value) -> {
              list.add(value._1());
              return list;
            },
            (list, more) -> {
              list.addAll(more);
              return list;
            },
            new HashPartitioner(partitions),
            false,
            serializer)
        .mapValues(list -> list.stream().sorted().toList())
        .coalesce(2)
        .collect();
  }

  private static List<?> combined(Session session, Serializer serializer) {
    return numbers(session, 3)
        .mapToPair(i -> new Tuple2<>("key " + i / 2 % 25_000, i))
        .combineByKey(
            Integer::longValue,
            (sum, i) -> sum + i,
            Long::sum,
            new HashPartitioner(2),
            true,
            serializer)
        .collect();
  }

  private static List<?> reusedObject(Session session) {
    int[] cell = new int[1];
    JavaPairRDD<Integer, int[]> shuffled =
        numbers(session, 2)
            .mapToPair(
                i -> {
                  cell[0] = i;
                  return new Tuple2<>(i, cell);
                })
            .partitionBy(new HashPartitioner(3));
    ((ShuffledRDD<?, ?, ?>) shuffled.rdd()).setSerializer(kryoWithoutRelocation());
    return shuffled.mapValues(copy -> copy[0]).collect();
  }

  private static Serializer kryoWithoutRelocation() {
    return new KryoSerializer(
        new SparkConf(false)
            .set("spark.kryo.registrator", NoAutoReset.class.getName())
            .set("spark.kryo.referenceTracking", "false"));
  }
}
