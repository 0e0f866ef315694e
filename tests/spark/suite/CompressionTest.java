package croupier;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.ref.Reference;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Spark's settings choose the client's codec. */
class CompressionTest {
  @ParameterizedTest
  @CsvSource({"false,zstd", "true,zstd", "true,snappy"})
  void workersGetPlainBytesOnlyWithCompressionOff(boolean compress, String codec) throws Exception {
    String text = "as the settings say; ".repeat(100);
    try (Service service = new Service();
        Session session =
            new Session(
                service
                    .pluggedInto(Session.conf("local"))
                    .set("spark.shuffle.compress", Boolean.toString(compress))
                    .set("spark.io.compression.codec", codec))) {
      var shuffled = session.spark.parallelize(List.of(text), 1).repartition(1);
      assertEquals(List.of(text), shuffled.collect());
      assertEquals(!compress, service.holds(text));
      Reference.reachabilityFence(shuffled); // Or Spark might delete the shuffle.
    }
  }
}
