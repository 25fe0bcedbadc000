import java.util.Random;
import org.apache.beam.sdk.transforms.windowing.AfterAll;
import org.apache.beam.sdk.transforms.windowing.AfterEach;
import org.apache.beam.sdk.transforms.windowing.AfterFirst;
import org.apache.beam.sdk.transforms.windowing.AfterPane;
import org.apache.beam.sdk.transforms.windowing.AfterProcessingTime;
import org.apache.beam.sdk.transforms.windowing.AfterWatermark;
import org.apache.beam.sdk.transforms.windowing.DefaultTrigger;
import org.apache.beam.sdk.transforms.windowing.Repeatedly;
import org.apache.beam.sdk.transforms.windowing.Trigger;
import org.joda.time.Duration;

/** Generates triggers, nested up to a depth. */
final class Triggers {
  private Triggers() {}

  static Trigger any(Random random, int depth) {
    return switch (random.nextInt(depth > 0 ? 9 : 5)) {
      case 0, 1 -> once(random, 1, true);
      case 2 -> AfterWatermark.pastEndOfWindow().withEarlyFirings(firing(random));
      case 3 -> AfterWatermark.pastEndOfWindow().withLateFirings(firing(random));
      case 4 ->
          AfterWatermark.pastEndOfWindow()
              .withEarlyFirings(firing(random))
              .withLateFirings(firing(random));
      case 5, 6 -> Repeatedly.forever(any(random, depth - 1));
      case 7 -> AfterEach.inOrder(any(random, depth - 1), any(random, depth - 1));
      default -> any(random, depth - 1).orFinally(once(random, 0, true));
    };
  }

  static boolean firesAtEndOfWindow(Trigger trigger) {
    return trigger instanceof DefaultTrigger
        || trigger instanceof AfterWatermark.FromEndOfWindow
        || trigger instanceof AfterWatermark.AfterWatermarkEarlyAndLate;
  }

  /**
   * An early or late firing. It is never AfterFirst or AfterAll: once one of those has fired there,
   * the DirectRunner fires it on every element.
   */
  private static Trigger.OnceTrigger firing(Random random) {
    return once(random, 0, false);
  }

  private static Trigger.OnceTrigger once(Random random, int depth, boolean watermark) {
    return switch (random.nextInt(watermark ? 0 : 1, depth > 0 ? 6 : 4)) {
      case 0 -> AfterWatermark.pastEndOfWindow();
      case 1, 2 -> AfterPane.elementCountAtLeast(random.nextInt(1, 4));
      case 3 -> AfterProcessingTime.pastFirstElementInPane().plusDelayOf(delay(random));
      case 4 ->
          AfterFirst.of(once(random, depth - 1, watermark), once(random, depth - 1, watermark));
      default ->
          AfterAll.of(once(random, depth - 1, watermark), once(random, depth - 1, watermark));
    };
  }

  /** Ends half-way between two readings of the clock, whose exact instants are the runner's. */
  private static Duration delay(Random random) {
    return Duration.millis(Choices.pick(random, 500, 2500));
  }
}
