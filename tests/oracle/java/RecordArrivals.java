import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.windowing.BoundedWindow;
import org.apache.beam.sdk.transforms.windowing.PaneInfo;
import org.apache.beam.sdk.values.KV;

/** Records how each value first leaves a further grouping, as far as its promise goes. */
final class RecordArrivals extends DoFn<KV<String, String>, Void> {
  private final Log log;
  private final boolean accumulating;

  RecordArrivals(Log log, boolean accumulating) {
    this.log = log;
    this.accumulating = accumulating;
  }

  @ProcessElement
  public void process(ProcessContext context, BoundedWindow window) {
    PaneInfo.Timing timing = context.pane().getTiming();
    for (String value : log.newValues(context.element(), window, accumulating)) {
      String arrival =
          switch (Promise.of(value)) {
            case AT_ONCE -> log.step() + timing;
            case EARLY -> timing.name();
            case NOT_LATE -> timing == PaneInfo.Timing.LATE ? "LATE" : "EARLY|ON_TIME";
            case SOMEHOW -> "arrives";
          };
      log.add(context.element().getKey(), window, "then " + value + " " + arrival);
    }
  }
}
