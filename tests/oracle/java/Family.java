import java.util.Random;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;

/** The kinds of scenario. A family's position goes into the seeds of its scenarios. */
enum Family {
  PANES,
  CHAIN,
  TIMERS,
  SIDES;

  /** Adds the scenario of the log's seed to a pipeline, and returns its description. */
  String addScenario(PCollection<KV<String, String>> input, Log log) {
    Random random = Choices.seeded(log.seed() * 4L + ordinal());
    return switch (this) {
      case PANES -> PaneScenario.add(input, random, log, false);
      case CHAIN -> PaneScenario.add(input, random, log, true);
      case TIMERS -> TimerScenario.add(input, random, log);
      case SIDES -> SideInputScenario.add(input, random, log);
    };
  }
}
