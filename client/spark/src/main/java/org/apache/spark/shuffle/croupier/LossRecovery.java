package org.apache.spark.shuffle.croupier;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.FetchFailed;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.DAGScheduler;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.StageInfo;
import org.slf4j.LoggerFactory;

/**
 * Keeps a stage that reads many damaged shuffles from running out of attempts.
 *
 * <p>A failed fetch drops one location, and Spark gives a stage four attempts. So when a stage that
 * is being retried meets a loss, this drops all of its input. A first attempt is left to Spark,
 * which spares the shuffles that are whole. So are indeterminate shuffles: some versions of Spark
 * roll their readers back only after a failed fetch that names them.
 */
final class LossRecovery extends SparkListener {
  private final Map<Integer, Map<Integer, Integer>> shuffleByStageByJob = new HashMap<>();
  private final Map<Integer, List<String>> hostsByShuffle = new HashMap<>();
  private final Map<Integer, Retry> retryByStage = new HashMap<>();
  private final Set<Integer> released = new HashSet<>();
  private DAGScheduler scheduler;
  private MapOutputTrackerMaster outputs;

  /** The latest attempt of a stage, with the hosts that its input had when it began. */
  private static final class Retry {
    final int attempt;
    final List<String> hosts = new ArrayList<>();

    Retry(int attempt) {
      this.attempt = attempt;
    }
  }

  synchronized void listenTo(SparkContext spark) {
    scheduler = spark.dagScheduler();
    outputs = (MapOutputTrackerMaster) spark.env().mapOutputTracker();
    // A queue of its own, so that no slow listener delays it.
    spark.listenerBus().addToQueue(this, "croupier");
  }

  synchronized void watch(int shuffle) {
    hostsByShuffle.put(shuffle, new ArrayList<>());
  }

  /**
   * Spark may delete a shuffle's data and still count on its outputs, so this takes effect later.
   */
  synchronized void forget(int shuffle) {
    released.add(shuffle);
  }

  @Override
  public synchronized void onJobStart(SparkListenerJobStart job) {
    Map<Integer, Integer> shuffleByStage = new HashMap<>();
    for (StageInfo stage : SparkApi.stagesOf(job)) {
      shuffleByStage.put(stage.stageId(), shuffleOf(stage));
    }
    shuffleByStageByJob.put(job.jobId(), shuffleByStage);
  }

  @Override
  public synchronized void onJobEnd(SparkListenerJobEnd job) {
    shuffleByStageByJob.remove(job.jobId());
    released.stream().filter(id -> !outputs.containsShuffle(id)).forEach(hostsByShuffle::remove);
    released.retainAll(hostsByShuffle.keySet());
    retryByStage
        .keySet()
        .removeIf(
            stage ->
                shuffleByStageByJob.values().stream()
                    .noneMatch(stages -> stages.containsKey(stage)));
  }

  @Override
  public synchronized void onStageSubmitted(SparkListenerStageSubmitted event) {
    StageInfo stage = event.stageInfo();
    List<String> written = hostsByShuffle.get(shuffleOf(stage));
    if (written != null) {
      written.add(Locations.host(stage.stageId(), stage.attemptNumber()));
    }
    if (stage.attemptNumber() > 0) {
      Retry retry = new Retry(stage.attemptNumber());
      for (Integer parent : SparkApi.parentsOf(stage)) {
        retry.hosts.addAll(hostsOf(parent));
      }
      retryByStage.put(stage.stageId(), retry);
    }
  }

  @Override
  public synchronized void onTaskEnd(SparkListenerTaskEnd task) {
    Retry retry = retryByStage.get(task.stageId());
    if (retry == null
        || retry.attempt != task.stageAttemptId()
        || !(task.reason() instanceof FetchFailed)
        || !Locations.isMadeUp(((FetchFailed) task.reason()).bmAddress())) {
      return;
    }
    retryByStage.remove(task.stageId());
    LoggerFactory.getLogger(LossRecovery.class)
        .warn(
            "A retry of stage {} met lost data, so all its input on Croupier is computed again",
            task.stageId());
    for (String host : retry.hosts) {
      // This goes through the scheduler's own thread, which expects nobody else to drop outputs.
      scheduler.workerRemoved(host, host, "Croupier lost shuffle data");
    }
  }

  private List<String> hostsOf(int stage) {
    for (Map<Integer, Integer> shuffleByStage : shuffleByStageByJob.values()) {
      if (shuffleByStage.containsKey(stage)) {
        return hostsByShuffle.getOrDefault(shuffleByStage.get(stage), Collections.emptyList());
      }
    }
    return Collections.emptyList();
  }

  /** The shuffle that a stage writes, or null. */
  private static Integer shuffleOf(StageInfo stage) {
    return stage.shuffleDepId().isDefined() ? (Integer) stage.shuffleDepId().get() : null;
  }
}
