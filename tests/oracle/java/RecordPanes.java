import java.io.Serializable;
import java.util.List;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.windowing.BoundedWindow;
import org.apache.beam.sdk.transforms.windowing.PaneInfo;
import org.apache.beam.sdk.transforms.windowing.TimestampCombiner;
import org.apache.beam.sdk.values.KV;

/**
 * Records what the model fixes of each pane, and passes on the pane's index with a promise.
 *
 * <p>What follows from the grouping's output watermark is left to the runner. That is the timestamp
 * of a pane with a new element that was behind the watermark, and whether the first pane that is
 * not early is ON_TIME or LATE, unless an element or the trigger holds the watermark.
 */
final class RecordPanes extends DoFn<KV<String, String>, KV<String, String>> {
  record Strategy(
      boolean accumulating,
      boolean merging,
      boolean firesAtEnd,
      boolean usesClock,
      TimestampCombiner timestamps)
      implements Serializable {}

  private final Log log;
  private final Strategy strategy;

  RecordPanes(Log log, Strategy strategy) {
    this.log = log;
    this.strategy = strategy;
  }

  @ProcessElement
  public void process(ProcessContext context, BoundedWindow window) {
    KV<String, String> group = context.element();
    PaneInfo pane = context.pane();
    long end = window.maxTimestamp().getMillis();
    // A session's values move on to the window that it merges into.
    Object scope = strategy.merging ? "" : window;
    List<String> newValues = log.newValues(group, scope, strategy.accumulating);
    String timing = timing(pane, end, newValues);
    String place = (pane.isFirst() ? " first" : "") + (pane.isLast() ? " last" : "");
    String at = timestamp(context.timestamp().getMillis(), end, newValues);
    String text = "#%d {%s} %s%s at %s";
    text = text.formatted(pane.getIndex(), group.getValue(), timing, place, at);
    log.add(group.getKey(), window, log.step() + text);
    context.output(KV.of(group.getKey(), promise(timing, end).attachTo("#" + pane.getIndex())));
  }

  private String timing(PaneInfo pane, long end, List<String> newValues) {
    Script script = log.progress().script;
    int step = log.progress().step;
    boolean justEnded = script.watermarkAfter(step - 1) <= end && end < script.watermarkAfter(step);
    boolean heldByTrigger = strategy.firesAtEnd && justEnded;
    boolean heldByElement =
        !strategy.merging && !newValues.stream().allMatch(Script::wasBehindWatermark);
    if (pane.getNonSpeculativeIndex() == 0 && !heldByTrigger && !heldByElement) {
      return "ON_TIME|LATE";
    }
    return pane.getTiming().name();
  }

  private String timestamp(long millis, long end, List<String> newValues) {
    if (millis > end) {
      return "after the end";
    }
    if (strategy.timestamps != TimestampCombiner.END_OF_WINDOW
        && newValues.stream().anyMatch(Script::wasBehindWatermark)) {
      return "any";
    }
    return millis == end ? "end" : Long.toString(millis);
  }

  private Promise promise(String timing, long end) {
    if (!timing.equals("EARLY")) {
      return timing.equals("ON_TIME") ? Promise.NOT_LATE : Promise.SOMEHOW;
    }
    if (!strategy.usesClock) {
      return Promise.AT_ONCE;
    }
    return log.progress().script.lastFiniteWatermark() <= end ? Promise.EARLY : Promise.NOT_LATE;
  }
}
