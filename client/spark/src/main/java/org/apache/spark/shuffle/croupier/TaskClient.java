package org.apache.spark.shuffle.croupier;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.LongConsumer;
import java.util.function.LongUnaryOperator;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;

/**
 * The native client that all tasks of a process share, with one memory budget. It keeps their
 * shuffles open, so that receipts stay cached. Thread-safe.
 */
final class TaskClient implements AutoCloseable {
  // Spark 3.5 tells nobody when it kills a task, and an interrupt cannot reach native code.
  private static final long KILL_CHECK_MS = 50;

  private final Settings settings;
  private final ExecutorService openers = Executors.newCachedThreadPool(TaskClient::daemon);
  private final ScheduledThreadPoolExecutor watcher =
      new ScheduledThreadPoolExecutor(1, TaskClient::daemon);
  private final Map<Integer, CompletableFuture<Pointer>> shuffles = new HashMap<>();
  private Pointer client;

  /**
   * A native writer or reader, which is cancelled when its task is killed and closed when its task
   * ends.
   */
  final class Transfer implements AutoCloseable {
    private final int shuffleId;
    private final TaskContext context;
    private final Pointer pointer;
    private final LongConsumer cancel;
    private final Future<?> watch;

    private Transfer(int shuffleId, TaskContext context, Pointer pointer, LongConsumer cancel) {
      this.shuffleId = shuffleId;
      this.context = context;
      this.pointer = pointer;
      this.cancel = cancel;
      watch =
          watcher.scheduleWithFixedDelay(
              () -> {
                if (context.isInterrupted()) {
                  pointer.runUnlessClosed(cancel);
                }
              },
              KILL_CHECK_MS,
              KILL_CHECK_MS,
              TimeUnit.MILLISECONDS);
    }

    synchronized long call(LongUnaryOperator function) {
      try {
        return pointer.call(function);
      } catch (CroupierException e) {
        context.killTaskIfInterrupted();
        if (e.code != CroupierException.CANCELLED) {
          forget(shuffleId); // It may have been deleted, or even created anew.
        }
        throw e;
      }
    }

    void run(LongConsumer action) {
      call(
          self -> {
            action.accept(self);
            return 0;
          });
    }

    @Override
    public void close() {
      watch.cancel(false);
      pointer.runUnlessClosed(cancel);
      pointer.close();
    }
  }

  TaskClient(Settings settings) {
    this.settings = settings;
    watcher.setRemoveOnCancelPolicy(true);
  }

  Transfer openWriter(CroupierShuffleHandle<?, ?, ?> handle, TaskContext context, int codec) {
    long writer =
        withShuffle(
            handle,
            context,
            shuffle ->
                Native.openWriter(shuffle, context.partitionId(), context.taskAttemptId(), codec));
    return start(handle, context, new Pointer(writer, Native::closeWriter), Native::cancelWriter);
  }

  Transfer openReader(
      CroupierShuffleHandle<?, ?, ?> handle, TaskContext context, Selection selection) {
    long[] attempts = selection.mapsAndAttempts();
    long reader =
        withShuffle(
            handle,
            context,
            shuffle ->
                Native.openReader(
                    shuffle, selection.startPartition, selection.endPartition, attempts));
    return start(handle, context, new Pointer(reader, Native::closeReader), Native::cancelReader);
  }

  /** Transfers that are open go on. */
  synchronized void forget(int shuffleId) {
    CompletableFuture<Pointer> shuffle = shuffles.remove(shuffleId);
    if (shuffle != null) {
      shuffle.thenAccept(Pointer::close);
    }
  }

  @Override
  public synchronized void close() {
    shuffles.values().forEach(shuffle -> shuffle.thenAccept(Pointer::close));
    shuffles.clear();
    openers.shutdown();
    watcher.shutdown();
    if (client != null) {
      client.close();
    }
  }

  private Transfer start(
      CroupierShuffleHandle<?, ?, ?> handle,
      TaskContext context,
      Pointer pointer,
      LongConsumer cancel) {
    Transfer transfer = new Transfer(handle.shuffleId(), context, pointer, cancel);
    context.addTaskCompletionListener((TaskCompletionListener) ended -> transfer.close());
    return transfer;
  }

  /** {@code open} must wait for nothing. */
  private long withShuffle(
      CroupierShuffleHandle<?, ?, ?> handle, TaskContext context, LongUnaryOperator open) {
    while (true) {
      CompletableFuture<Pointer> opening = opening(handle);
      Pointer shuffle = await(opening, context);
      synchronized (this) {
        if (shuffles.get(handle.shuffleId()) == opening) { // Or else it was forgotten meanwhile.
          return shuffle.call(open);
        }
      }
    }
  }

  private static Pointer await(Future<Pointer> opening, TaskContext context) {
    while (true) {
      try {
        return opening.get(KILL_CHECK_MS, TimeUnit.MILLISECONDS);
      } catch (TimeoutException e) {
        context.killTaskIfInterrupted();
      } catch (InterruptedException e) {
        throw SparkApi.rethrow(e);
      } catch (ExecutionException e) {
        throw SparkApi.rethrow(e.getCause());
      }
    }
  }

  /**
   * Opening cannot be cancelled, so another thread does it. It also restores a shuffle that was
   * deleted, empty.
   */
  private synchronized CompletableFuture<Pointer> opening(CroupierShuffleHandle<?, ?, ?> handle) {
    if (openers.isShutdown()) {
      throw new CroupierException(CroupierException.CANCELLED, "the application has ended");
    }
    if (client == null) {
      client =
          new Pointer(
              Native.openClient(settings.clientOptions(handle.application)), Native::closeClient);
    }
    Pointer shared = client;
    int id = handle.shuffleId();
    CompletableFuture<Pointer> shuffle = shuffles.get(id);
    if (shuffle == null || shuffle.isCompletedExceptionally()) {
      shuffle =
          CompletableFuture.supplyAsync(
              () ->
                  new Pointer(
                      shared.call(self -> Native.createShuffle(self, id, handle.options)),
                      Native::closeShuffle),
              openers);
      shuffles.put(id, shuffle);
    }
    return shuffle;
  }

  private static Thread daemon(Runnable body) {
    Thread thread = new Thread(body, "croupier-tasks");
    thread.setDaemon(true);
    return thread;
  }
}
