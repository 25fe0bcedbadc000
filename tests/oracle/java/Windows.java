import org.apache.beam.sdk.transforms.windowing.FixedWindows;
import org.apache.beam.sdk.transforms.windowing.GlobalWindows;
import org.apache.beam.sdk.transforms.windowing.Sessions;
import org.apache.beam.sdk.transforms.windowing.SlidingWindows;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.transforms.windowing.WindowFn;
import org.apache.beam.sdk.values.KV;
import org.joda.time.Duration;

/** The window functions that scenarios choose from. Sizes are in milliseconds. */
enum Windows {
  GLOBAL("global", new GlobalWindows()),
  FIXED_10("fixed(10)", FixedWindows.of(Duration.millis(10))),
  FIXED_20("fixed(20)", FixedWindows.of(Duration.millis(20))),
  SLIDING("sliding(10,5)", SlidingWindows.of(Duration.millis(10)).every(Duration.millis(5))),
  SESSIONS("sessions(6)", Sessions.withGapDuration(Duration.millis(6)));

  private final String description;
  private final WindowFn<Object, ?> function;

  Windows(String description, WindowFn<Object, ?> function) {
    this.description = description;
    this.function = function;
  }

  Window<KV<String, String>> assign() {
    return Window.into(function);
  }

  @Override
  public String toString() {
    return description;
  }
}
