import java.io.Serializable;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.beam.sdk.transforms.windowing.BoundedWindow;
import org.apache.beam.sdk.transforms.windowing.IntervalWindow;
import org.apache.beam.sdk.values.KV;

/** Where one scenario of a job writes the lines that are compared. */
record Log(int job, int seed) implements Serializable {
  Progress progress() {
    return Progress.of(job);
  }

  /** The start of a line that says when it was written. */
  String step() {
    return "step %02d ".formatted(progress().step);
  }

  void add(String key, BoundedWindow window, String text) {
    String span =
        window instanceof IntervalWindow interval
            ? "[%d,%d)".formatted(interval.start().getMillis(), interval.end().getMillis())
            : "global";
    queue().add(key + " " + span + " " + text);
  }

  List<String> sortedLines() {
    return queue().stream().sorted().toList();
  }

  /** The values of a pane that no earlier pane of its key has shown within {@code scope}. */
  List<String> newValues(KV<String, String> pane, Object scope, boolean accumulating) {
    Set<Object> shown = progress().shownValues;
    return Grouping.split(pane.getValue())
        .filter(value -> !accumulating || shown.add(List.of(seed, pane.getKey(), scope, value)))
        .toList();
  }

  private Queue<String> queue() {
    return progress().linesBySeed.computeIfAbsent(seed, unused -> new ConcurrentLinkedQueue<>());
  }
}
