import java.util.Random;
import org.apache.beam.sdk.transforms.Filter;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.windowing.FixedWindows;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.joda.time.Duration;

/** A stateful step that sets and clears event-time timers, under generated windows. */
final class TimerScenario {
  private static final Windows[] WINDOWS = {
    Windows.GLOBAL, Windows.FIXED_10, Windows.FIXED_20, Windows.FIXED_20, Windows.SLIDING
  };

  private TimerScenario() {}

  static String add(PCollection<KV<String, String>> input, Random random, Log log) {
    Windows windows = Choices.pick(random, WINDOWS);
    int lateness = Choices.pick(random, 0, 5, 30);
    boolean punctual = random.nextBoolean();
    Window<KV<String, String>> window =
        windows.assign().withAllowedLateness(Duration.millis(lateness)).discardingFiredPanes();
    PCollection<KV<String, String>> fired =
        input
            .apply(Filter.by(row -> !(punctual && Script.wasBehindWatermark(row.getValue()))))
            .apply(window)
            .apply(ParDo.of(new SetTimers(log, lateness)));
    String description = "%s, lateness %d".formatted(windows, lateness);
    if (!punctual) {
      return description;
    }
    // Timers hold the watermark, so without late input their output is late for no window at all.
    Grouping.byKey(fired.apply(Window.into(FixedWindows.of(Duration.millis(1)))), false)
        .apply(ParDo.of(new RecordArrivals(log, false)));
    return description + ", without late elements, then grouped in fixed(1)";
  }
}
