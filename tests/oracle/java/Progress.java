import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.values.KV;

/** How far one job has got in its script. Its DoFns run in this process, and find it by its id. */
final class Progress {
  private static final List<Progress> JOBS = new CopyOnWriteArrayList<>();

  final Script script;
  final Map<Integer, Queue<String>> linesBySeed = new ConcurrentHashMap<>();
  final Set<Object> shownValues = ConcurrentHashMap.newKeySet();
  volatile int step;

  private Progress(Script script) {
    this.script = script;
  }

  /** Returns the id of a new job. */
  static synchronized int start(Script script) {
    JOBS.add(new Progress(script));
    return JOBS.size() - 1;
  }

  static Progress of(int job) {
    return JOBS.get(job);
  }

  /** Notes the step of each tick, and passes on the other elements. */
  static final class TakeTicks extends DoFn<KV<String, String>, KV<String, String>> {
    private final int job;

    TakeTicks(int job) {
      this.job = job;
    }

    @ProcessElement
    public void process(ProcessContext context) {
      KV<String, String> element = context.element();
      if (element.getKey().equals(Script.TICK)) {
        of(job).step = Integer.parseInt(element.getValue());
      } else {
        context.output(element);
      }
    }
  }
}
