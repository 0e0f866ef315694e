package croupier;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.spark.ShuffleSuite;
import org.scalatest.tools.Runner;

/** Spark's own ShuffleSuite, with Croupier's manager. */
public final class SparksShuffleSuite extends ShuffleSuite {
  /** The cases that cannot apply, by a part of their name, with the reason. */
  private static final Map<String, String> LEFT_OUT =
      Map.of(
          "SPARK-3426", "expects local shuffle files",
          "SPARK-4085", "removes a local shuffle file",
          "cannot find its local shuffle file", "looks for local shuffle files",
          "SPARK-36206", "damages a local shuffle file",
          "SPARK-34541", "counts local shuffle files");

  private static Service service;

  public static void main(String[] arguments) throws Exception {
    List<String> options =
        new ArrayList<>(List.of("-oW", "-s", SparksShuffleSuite.class.getName()));
    new SparksShuffleSuite()
        .testNames()
        .foreach(
            name -> {
              if (LEFT_OUT.keySet().stream().noneMatch(name::contains)) {
                options.addAll(List.of("-t", name));
              }
              return null;
            });
    LEFT_OUT.forEach((name, reason) -> System.out.println("Left out: \"" + name + "\" " + reason));
    boolean passed;
    try (Service started = new Service()) {
      service = started;
      passed = Runner.run(options.toArray(String[]::new));
    }
    System.exit(passed ? 0 : 1);
  }

  @Override
  public void beforeAll() {
    super.beforeAll();
    service
        .pluggedInto(conf())
        .set("spark.ui.enabled", "false")
        .set("spark.master.rest.enabled", "false")
        .set("spark.executor.extraClassPath", System.getProperty("java.class.path"));
  }
}
