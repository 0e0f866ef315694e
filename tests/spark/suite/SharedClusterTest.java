package croupier;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** With tokens, TLS and tags. */
class SharedClusterTest {
  @Test
  void aJobNeedsItsToken(@TempDir Path dir) throws Exception {
    Job.learnExpected();
    Support.succeed(
        Support.path("tests/support/certificates").toString(), dir.toString(), "IP:127.0.0.1");
    Path secret = Files.writeString(dir.resolve("secret"), "a secret that is long enough");
    String cli = Support.path("build/bin/croupier").toString();
    Path token =
        Files.writeString(
            dir.resolve("token"),
            Support.succeed(cli, "token", "--secret-file", secret.toString(), "--user", "etl"));
    try (Service service =
        new Service(
            "256MiB",
            "30s",
            "worker.tags=ssd",
            "security.secret_file=" + secret,
            "security.tls.ca_file=" + dir.resolve("ca.pem"),
            "security.tls.cert_file=" + dir.resolve("cert.pem"),
            "security.tls.key_file=" + dir.resolve("key.pem"))) {
      SparkConf conf =
          service
              .pluggedInto(Session.conf("local"))
              .set("spark.croupier.tlsCaFile", dir.resolve("ca.pem").toString());
      try (Session session = new Session(conf)) {
        String message =
            assertThrows(RuntimeException.class, () -> Job.TWO_STAGES.run(session)).getMessage();
        assertTrue(message.contains("spark.croupier.tokenFile"), message);
      }
      conf.setMaster(Session.CLUSTER)
          .set("spark.croupier.tokenFile", token.toString())
          .set("spark.croupier.workerTags", "ssd");
      try (Session session = new Session(conf)) {
        assertEquals(Job.TWO_STAGES.expected(), Job.TWO_STAGES.run(session));
      }
    }
  }
}
