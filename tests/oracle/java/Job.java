import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import org.apache.beam.runners.portability.PortableRunner;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;

/** One pipeline, in which a script feeds a branch for each scenario. */
final class Job {
  private static final long POLL_NANOS = 20_000_000;

  /** A job that failed has an error, and no lines. */
  record Outcome(String description, String script, List<String> lines, String error) {}

  private final Pipeline pipeline;
  private final Script script;
  private final Map<Log, String> descriptions = new LinkedHashMap<>();

  Job(PipelineOptions options, Family family, int scriptSeed, List<Integer> seeds) {
    pipeline = Pipeline.create(options);
    script = Script.generate(scriptSeed, family);
    int id = Progress.start(script);
    PCollection<KV<String, String>> input =
        pipeline.apply(script.stream()).apply(ParDo.of(new Progress.TakeTicks(id)));
    for (int seed : seeds) {
      Log log = new Log(id, seed);
      descriptions.put(log, family.addScenario(input, log));
    }
  }

  /** Returns an outcome for each seed, in their order. */
  List<Outcome> run(int seconds) throws InterruptedException {
    String error = errorOfRun(seconds);
    List<Outcome> outcomes = new ArrayList<>();
    descriptions.forEach(
        (log, description) -> {
          List<String> lines = error == null ? log.sortedLines() : List.of();
          outcomes.add(new Outcome(description, script.toString(), lines, error));
        });
    return outcomes;
  }

  private String errorOfRun(int seconds) throws InterruptedException {
    FutureTask<PipelineResult.State> run = new FutureTask<>(this::runToEnd);
    new Thread(run).start();
    try {
      PipelineResult.State state = run.get(seconds, TimeUnit.SECONDS);
      return state == PipelineResult.State.DONE ? null : "the job ended " + state;
    } catch (ExecutionException failed) {
      failed.printStackTrace();
      return failed.getCause().toString();
    } catch (TimeoutException late) {
      run.cancel(true);
      return "no end after " + seconds + " s";
    }
  }

  private PipelineResult.State runToEnd() {
    PipelineResult result = pipeline.run();
    // waitUntilFinish alone would sleep for seconds between polls of a server.
    if (pipeline.getOptions().getRunner() == PortableRunner.class) {
      while (!result.getState().isTerminal() && !Thread.currentThread().isInterrupted()) {
        LockSupport.parkNanos(POLL_NANOS);
      }
    }
    return result.waitUntilFinish();
  }
}
