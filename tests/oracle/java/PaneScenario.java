import java.util.Random;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.windowing.DefaultTrigger;
import org.apache.beam.sdk.transforms.windowing.Repeatedly;
import org.apache.beam.sdk.transforms.windowing.TimestampCombiner;
import org.apache.beam.sdk.transforms.windowing.Trigger;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.joda.time.Duration;

/** A grouping under generated windows and triggers. In a chain, its panes are grouped again. */
final class PaneScenario {
  private static final Windows[] WINDOWS = {
    Windows.GLOBAL,
    Windows.FIXED_10,
    Windows.FIXED_10,
    Windows.FIXED_20,
    Windows.SLIDING,
    Windows.SESSIONS,
    Windows.SESSIONS
  };

  private PaneScenario() {}

  static String add(PCollection<KV<String, String>> input, Random random, Log log, boolean chain) {
    Windows windows = Choices.pick(random, WINDOWS);
    int lateness = Choices.pick(random, 0, 5, 10, 30);
    Trigger trigger = trigger(random, windows);
    boolean firesAtEnd = Triggers.firesAtEndOfWindow(trigger);
    // Java refuses a trigger that can finish before its window expires.
    if (trigger.mayFinish() && !(firesAtEnd && lateness == 0)) {
      trigger = Repeatedly.forever(trigger);
    }
    boolean accumulating = random.nextBoolean();
    boolean combine = random.nextBoolean();
    TimestampCombiner timestamps = Choices.pick(random, TimestampCombiner.values());
    Window.ClosingBehavior closing = Choices.pick(random, Window.ClosingBehavior.values());
    // Otherwise, whether there is an empty on-time pane depends on the output watermark.
    boolean onTimePaneIsCertain = firesAtEnd || lateness == 0;
    Window.OnTimeBehavior onTime =
        random.nextBoolean() && onTimePaneIsCertain
            ? Window.OnTimeBehavior.FIRE_ALWAYS
            : Window.OnTimeBehavior.FIRE_IF_NON_EMPTY;

    Window<KV<String, String>> window =
        windows
            .assign()
            .triggering(trigger)
            .withAllowedLateness(Duration.millis(lateness), closing)
            .withOnTimeBehavior(onTime)
            .withTimestampCombiner(timestamps);
    window = accumulating ? window.accumulatingFiredPanes() : window.discardingFiredPanes();
    boolean usesClock = trigger.toString().contains("ProcessingTime");
    var strategy =
        new RecordPanes.Strategy(
            accumulating, windows == Windows.SESSIONS, firesAtEnd, usesClock, timestamps);
    PCollection<KV<String, String>> panes =
        Grouping.byKey(input.apply(window), combine)
            .apply(ParDo.of(new RecordPanes(log, strategy)));
    if (chain) {
      Grouping.byKey(panes, random.nextBoolean())
          .apply(ParDo.of(new RecordArrivals(log, accumulating)));
    }
    String mode = accumulating ? "accumulating" : "discarding";
    String grouping = combine ? "Combine" : "GroupByKey";
    return "%s %s, lateness %d, %s, timestamp %s, closing %s, on time %s, %s"
        .formatted(windows, trigger, lateness, mode, timestamps, closing, onTime, grouping);
  }

  private static Trigger trigger(Random random, Windows windows) {
    boolean byDefault = windows != Windows.GLOBAL && random.nextInt(6) == 0;
    Trigger trigger = byDefault ? DefaultTrigger.of() : Triggers.any(random, 2);
    // The model does not say how far AfterEach has got when sessions merge.
    while (windows == Windows.SESSIONS && trigger.toString().contains("AfterEach")) {
      trigger = Triggers.any(random, 2);
    }
    return trigger;
  }
}
