import java.util.Locale;

/**
 * What the model fixes of a value's way through a further grouping, which may cut its panes as it
 * likes. The value carries its promise after a slash.
 */
enum Promise {
  /** It leaves in an early pane, at the step at which it came. */
  AT_ONCE,
  /** It leaves in an early pane. */
  EARLY,
  /** It leaves in an early or an on-time pane. */
  NOT_LATE,
  /** It leaves. */
  SOMEHOW;

  static Promise of(String value) {
    return valueOf(value.split("/")[1].toUpperCase(Locale.ROOT).replace('-', '_'));
  }

  String attachTo(String value) {
    return value + "/" + name().toLowerCase(Locale.ROOT).replace('_', '-');
  }
}
