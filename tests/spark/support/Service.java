package croupier;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;

/** A Croupier master and two workers, as real processes on free ports of the loopback. */
final class Service implements AutoCloseable {
  private static final ObjectMapper JSON = new ObjectMapper();

  final Path dir = Files.createTempDirectory("service");
  final Path buffers =
      Files.createTempDirectory(Path.of(System.getProperty("croupier.buffers")), "service");
  private final List<String> moreSettings;
  final Daemon master;
  final List<Daemon> workers = new ArrayList<>();

  /** It keeps its ports over a restart. */
  final class Daemon {
    private final String name;
    private final String role;
    private final List<String> settings;
    private JsonNode ready;
    private Process process;

    private Daemon(String name, String role, String... settings) throws Exception {
      this.name = name;
      this.role = role;
      this.settings = List.of(settings);
      start();
    }

    void start() throws Exception {
      Path readyFile = dir.resolve(name + ".json");
      Path log = dir.resolve(name + ".log");
      Files.deleteIfExists(readyFile);
      Files.createDirectories(buffers.resolve(name));
      List<String> command =
          new ArrayList<>(
              List.of(
                  Support.path("build/bin/croupier-" + role).toString(),
                  "--ready-file",
                  readyFile.toString()));
      settings.forEach(setting -> command.addAll(List.of("--set", setting)));
      moreSettings.stream()
          .filter(setting -> setting.startsWith(role) || setting.startsWith("security"))
          .forEach(setting -> command.addAll(List.of("--set", setting)));
      for (String port :
          role.equals("master") ? List.of("rpc", "http") : List.of("rpc", "http", "data")) {
        String number = ready == null ? "0" : ready.get(port).asText().replaceAll(".*:", "");
        command.addAll(List.of("--set", role + "." + port + "_port=" + number));
      }
      process = Support.start(command, log);
      Support.waitUntil(name + " is ready", () -> Files.exists(readyFile) || !process.isAlive());
      if (!process.isAlive()) {
        throw new AssertionError(name + " did not start:\n" + Files.readString(log));
      }
      ready = JSON.readTree(readyFile.toFile());
    }

    void kill() {
      process.destroyForcibly().onExit().join();
    }

    void killAndWipe() throws Exception {
      kill();
      Support.succeed("rm", "-rf", dir.resolve(name).toString(), buffers.resolve(name).toString());
    }

    /** Kills it, and starts an empty one in its place. */
    void replace() throws Exception {
      killAndWipe();
      start();
    }
  }

  Service() throws Exception {
    this("256MiB", "30s");
  }

  Service(String workerMemory, String workerTimeout, String... more) throws Exception {
    moreSettings = List.of(more);
    master =
        new Daemon(
            "master",
            "master",
            "master.dir=" + dir.resolve("master"),
            "master.worker_timeout=" + workerTimeout);
    for (String name : List.of("worker-0", "worker-1")) {
      workers.add(
          new Daemon(
              name,
              "worker",
              "worker.masters=" + address(),
              "worker.dirs=" + dir.resolve(name),
              "worker.buffer_dir=" + buffers.resolve(name),
              "worker.memory=" + workerMemory));
    }
  }

  void signalWorkers(String signal) throws Exception {
    for (Daemon worker : workers) {
      Support.succeed("sh", "-c", "kill -" + signal + " " + worker.process.pid());
    }
  }

  String address() {
    return master.ready.get("rpc").asText();
  }

  /** Adds the two settings that a user must. */
  SparkConf pluggedInto(SparkConf conf) {
    return conf.set(
            "spark.shuffle.manager", "org.apache.spark.shuffle.croupier.CroupierShuffleManager")
        .set("spark.croupier.masters", address());
  }

  JsonNode applications() throws Exception {
    String cli = Support.path("build/bin/croupier").toString();
    return JSON.readTree(
            Support.succeed(cli, "status", "--json", "--master", address(), "--timeout", "1min"))
        .get("applications");
  }

  /** Of the only application, in ascending order. */
  List<Integer> shuffles() throws Exception {
    List<Integer> ids = new ArrayList<>();
    applications().path(0).path("shuffles").forEach(shuffle -> ids.add(shuffle.get("id").asInt()));
    ids.sort(null);
    return ids;
  }

  /** Whether the text is anywhere in the workers' buffers or files. */
  boolean holds(String text) throws Exception {
    return Support.run(List.of("grep", "-rqF", text, buffers.toString(), dir.toString())).status()
        == 0;
  }

  /** The logs stay. */
  @Override
  public void close() throws Exception {
    for (Daemon worker : workers) {
      worker.killAndWipe();
    }
    master.killAndWipe();
    Files.delete(buffers);
  }
}
