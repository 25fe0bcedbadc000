import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.apache.beam.sdk.coders.KvCoder;
import org.apache.beam.sdk.coders.StringUtf8Coder;
import org.apache.beam.sdk.testing.TestStream;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.TimestampedValue;
import org.joda.time.Duration;
import org.joda.time.Instant;

/**
 * The events of a TestStream. Each has at most one element, so that bundles do not matter.
 *
 * <p>An element's value is its step and its timestamp, as in 07@12, and ends in ! if it is behind
 * the watermark. A tick before each event tells the job which step it has reached.
 */
record Script(List<Event> events) {
  static final String TICK = "tick";
  private static final String WATERMARK = "watermark";
  private static final String CLOCK = "clock";

  /** An element of key a, b or c at a timestamp, or an advance of the watermark or the clock. */
  record Event(String what, int millis) {}

  static Script generate(long seed, Family family) {
    Random random = Choices.seeded(~seed);
    // After every bundle, the DirectRunner retries each element that waits for a side input.
    int length = family == Family.SIDES ? 12 : 28;
    boolean hasClock = family == Family.PANES || family == Family.CHAIN;
    List<Event> events = new ArrayList<>();
    int watermark = 0;
    while (events.size() < length) {
      int kind = random.nextInt(hasClock ? 10 : 8);
      if (kind < 6) {
        String key = Choices.pick(random, "a", "a", "a", "b", "b", "c");
        events.add(new Event(key, Math.max(0, watermark + random.nextInt(-12, 16))));
      } else if (kind < 8) {
        watermark += Choices.pick(random, 1, 2, 4, 5, 5, 9, 10, 20);
        events.add(new Event(WATERMARK, watermark));
      } else {
        events.add(new Event(CLOCK, Choices.pick(random, 1000, 2000)));
      }
    }
    return new Script(events);
  }

  static boolean wasBehindWatermark(String value) {
    return value.endsWith("!");
  }

  /** The events, then three minutes on the clock, then the end of the input. */
  TestStream<KV<String, String>> stream() {
    var stream = TestStream.create(KvCoder.of(StringUtf8Coder.of(), StringUtf8Coder.of()));
    int step = 0;
    int watermark = 0;
    for (Event event : events) {
      stream = stream.addElements(tick(++step, watermark));
      switch (event.what) {
        case WATERMARK -> {
          watermark = event.millis;
          stream = stream.advanceWatermarkTo(new Instant(watermark));
        }
        case CLOCK -> stream = stream.advanceProcessingTime(Duration.millis(event.millis));
        default -> {
          String behind = event.millis < watermark ? "!" : "";
          String value = "%02d@%d%s".formatted(step, event.millis, behind);
          stream = stream.addElements(element(event.what, value, event.millis));
        }
      }
    }
    stream = stream.addElements(tick(++step, watermark));
    for (int minute = 0; minute < 3; minute++) {
      stream = stream.advanceProcessingTime(Duration.standardMinutes(1));
    }
    return stream.addElements(tick(++step, watermark)).advanceWatermarkToInfinity();
  }

  long watermarkAfter(int step) {
    if (step > events.size() + 1) {
      return Long.MAX_VALUE;
    }
    return events.stream()
        .limit(step)
        .filter(event -> event.what.equals(WATERMARK))
        .mapToLong(Event::millis)
        .max()
        .orElse(Long.MIN_VALUE);
  }

  long lastFiniteWatermark() {
    return watermarkAfter(events.size());
  }

  @Override
  public String toString() {
    StringBuilder text = new StringBuilder();
    int step = 0;
    for (Event event : events) {
      text.append("%02d:%s=%d ".formatted(++step, event.what, event.millis));
    }
    return text + "%02d:clock=3min %02d:watermark=end".formatted(step + 1, step + 2);
  }

  private static TimestampedValue<KV<String, String>> tick(int step, int watermark) {
    return element(TICK, Integer.toString(step), watermark);
  }

  private static TimestampedValue<KV<String, String>> element(String key, String value, int at) {
    return TimestampedValue.of(KV.of(key, value), new Instant(at));
  }
}
