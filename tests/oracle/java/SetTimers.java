import java.util.List;
import java.util.Objects;
import java.util.Random;
import org.apache.beam.sdk.coders.VarIntCoder;
import org.apache.beam.sdk.state.StateSpec;
import org.apache.beam.sdk.state.StateSpecs;
import org.apache.beam.sdk.state.TimeDomain;
import org.apache.beam.sdk.state.Timer;
import org.apache.beam.sdk.state.TimerMap;
import org.apache.beam.sdk.state.TimerSpec;
import org.apache.beam.sdk.state.TimerSpecs;
import org.apache.beam.sdk.state.ValueState;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.windowing.BoundedWindow;
import org.apache.beam.sdk.values.KV;
import org.joda.time.Instant;

/**
 * Each call sets or clears some of the timers x and y and a family's 0 and 1, and records that. The
 * seed and the call's cause decide which. No two timers of a key and window are ever due at the
 * same time, since their order would be the runner's choice.
 */
final class SetTimers extends DoFn<KV<String, String>, KV<String, String>> {
  private static final String NAMES = "xy01";

  /** Later calls set nothing, so that timers in the global window come to an end. */
  private static final int ACTIVE_CALLS = 20;

  @StateId("calls")
  final StateSpec<ValueState<Integer>> callsSpec = StateSpecs.value(VarIntCoder.of());

  @TimerId("x")
  final TimerSpec xSpec = TimerSpecs.timer(TimeDomain.EVENT_TIME);

  @TimerId("y")
  final TimerSpec ySpec = TimerSpecs.timer(TimeDomain.EVENT_TIME);

  @TimerFamily("family")
  final TimerSpec familySpec = TimerSpecs.timerMap(TimeDomain.EVENT_TIME);

  private final Log log;
  private final int lateness;

  /** An element or a timer. Timers that it sets are due after {@code time}. */
  private record Cause(String name, int mostActions, long time, long timestamp) {}

  /** What belongs to one key and window. The timers are in the order of {@code NAMES}. */
  private record Scope(
      String key, BoundedWindow window, ValueState<Integer> calls, List<Timer> timers) {}

  SetTimers(Log log, int lateness) {
    this.log = log;
    this.lateness = lateness;
  }

  @ProcessElement
  public void process(
      ProcessContext context,
      BoundedWindow window,
      @StateId("calls") ValueState<Integer> calls,
      @TimerId("x") Timer x,
      @TimerId("y") Timer y,
      @TimerFamily("family") TimerMap family) {
    long at = context.timestamp().getMillis();
    Scope scope = new Scope(context.element().getKey(), window, calls, timers(x, y, family));
    call(new Cause("element", 2, at, at), scope);
  }

  @OnTimer("x")
  public void onX(
      OnTimerContext context,
      @Key String key,
      @StateId("calls") ValueState<Integer> calls,
      @TimerId("x") Timer x,
      @TimerId("y") Timer y,
      @TimerFamily("family") TimerMap family) {
    fire("x", context, new Scope(key, context.window(), calls, timers(x, y, family)));
  }

  @OnTimer("y")
  public void onY(
      OnTimerContext context,
      @Key String key,
      @StateId("calls") ValueState<Integer> calls,
      @TimerId("x") Timer x,
      @TimerId("y") Timer y,
      @TimerFamily("family") TimerMap family) {
    fire("y", context, new Scope(key, context.window(), calls, timers(x, y, family)));
  }

  @OnTimerFamily("family")
  public void onFamily(
      OnTimerContext context,
      @Key String key,
      @TimerId String tag,
      @StateId("calls") ValueState<Integer> calls,
      @TimerId("x") Timer x,
      @TimerId("y") Timer y,
      @TimerFamily("family") TimerMap family) {
    fire(tag, context, new Scope(key, context.window(), calls, timers(x, y, family)));
  }

  /** The step at which this is called is the runner's choice. */
  @OnWindowExpiration
  public void expire(
      @Key String key, BoundedWindow window, @StateId("calls") ValueState<Integer> calls) {
    log.add(key, window, "the window expired after " + calls.read() + " calls");
  }

  private static List<Timer> timers(Timer x, Timer y, TimerMap family) {
    return List.of(x, y, family.get("0"), family.get("1"));
  }

  private void fire(String name, OnTimerContext context, Scope scope) {
    long due = context.fireTimestamp().getMillis();
    String firing = name + "=" + due;
    call(new Cause("timer " + firing, 1, due, context.timestamp().getMillis()), scope);
    context.output(KV.of(scope.key, Promise.NOT_LATE.attachTo(firing)));
  }

  private void call(Cause cause, Scope scope) {
    Random random = Choices.seeded(Objects.hash(log.seed(), cause.time, cause.timestamp));
    int call = Objects.requireNonNullElse(scope.calls.read(), 0) + 1;
    scope.calls.write(call);
    String text = "call %02d %s at %d:".formatted(call, cause.name, cause.timestamp);
    if (call <= ACTIVE_CALLS) {
      int actions = random.nextInt(cause.mostActions - 1, cause.mostActions + 1);
      for (int action = 0; action < actions; action++) {
        text += setOrClearOne(random, cause, scope);
      }
    }
    log.add(scope.key, scope.window, log.step() + text);
  }

  /** Returns what it did. */
  private String setOrClearOne(Random random, Cause cause, Scope scope) {
    int count = NAMES.length();
    int which = random.nextInt(count);
    // Each timer has a remainder of its own.
    long due = (cause.time / count + random.nextInt(1, 4)) * count + which;
    long between = random.nextLong(cause.timestamp, due + 1);
    long hold = Choices.pick(random, due, cause.timestamp, between);
    Timer timer = scope.timers.get(which);
    if (random.nextInt(4) == 0) {
      timer.clear();
      return " clear " + NAMES.charAt(which);
    }
    if (due > scope.window.maxTimestamp().getMillis() + lateness) {
      return "";
    }
    timer.withOutputTimestamp(new Instant(hold)).set(new Instant(due));
    return " set %s=%d/%d".formatted(NAMES.charAt(which), due, hold);
  }
}
