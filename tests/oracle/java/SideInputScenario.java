import java.util.Random;
import org.apache.beam.sdk.transforms.Filter;
import org.apache.beam.sdk.transforms.KvSwap;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Values;
import org.apache.beam.sdk.transforms.View;
import org.apache.beam.sdk.transforms.windowing.AfterPane;
import org.apache.beam.sdk.transforms.windowing.DefaultTrigger;
import org.apache.beam.sdk.transforms.windowing.Repeatedly;
import org.apache.beam.sdk.transforms.windowing.Trigger;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.PCollectionView;
import org.joda.time.Duration;

/**
 * Key a is a side input, and the other keys read it.
 *
 * <p>The model does not say when an empty, triggered window with allowed lateness is ready, or what
 * becomes of late elements that no grouping has dropped, so neither occurs. Panes never accumulate:
 * on the DirectRunner, a singleton or a map would fail at the second.
 */
final class SideInputScenario {
  private static final String SIDE_KEY = "a";
  private static final Windows[] TRIGGERED = {Windows.GLOBAL, Windows.FIXED_10, Windows.FIXED_20};
  private static final Windows[] FINITE = {Windows.FIXED_10, Windows.FIXED_20, Windows.SLIDING};

  private SideInputScenario() {}

  static String add(PCollection<KV<String, String>> input, Random random, Log log) {
    int paneSize = random.nextInt(3);
    boolean triggered = paneSize > 0;
    Windows sideWindows = Choices.pick(random, triggered ? TRIGGERED : FINITE);
    Windows mainWindows = Choices.pick(random, FINITE);
    String kind = Choices.pick(random, "singleton", "list", "map");
    int lateness = Choices.pick(random, 0, triggered ? 0 : 10);
    boolean grouped = triggered || kind.equals("singleton") || random.nextBoolean();
    Trigger trigger =
        triggered
            ? Repeatedly.forever(AfterPane.elementCountAtLeast(paneSize))
            : DefaultTrigger.of();

    Window<KV<String, String>> window =
        sideWindows
            .assign()
            .triggering(trigger)
            .withAllowedLateness(Duration.millis(lateness))
            .discardingFiredPanes();
    PCollection<KV<String, String>> side =
        input.apply(Filter.by(row -> belongsToSide(row, grouped))).apply(window);
    PCollectionView<?> view =
        view(kind, grouped ? Grouping.byKey(side, true) : side.apply(KvSwap.create()));
    input
        .apply(Filter.by(row -> !row.getKey().equals(SIDE_KEY)))
        .apply(mainWindows.assign())
        .apply(ParDo.of(new RecordReads(log, view)).withSideInputs(view));
    String rows = grouped ? "combined" : "without late elements";
    return "main %s reads a %s of %s %s, lateness %d, discarding, %s"
        .formatted(mainWindows, kind, sideWindows, trigger, lateness, rows);
  }

  private static boolean belongsToSide(KV<String, String> row, boolean grouped) {
    return row.getKey().equals(SIDE_KEY) && (grouped || !Script.wasBehindWatermark(row.getValue()));
  }

  private static PCollectionView<?> view(String kind, PCollection<KV<String, String>> side) {
    return switch (kind) {
      case "singleton" ->
          side.apply(Values.create()).apply(View.<String>asSingleton().withDefaultValue("none"));
      case "list" -> side.apply(View.asList());
      default -> side.apply(View.asMap());
    };
  }
}
