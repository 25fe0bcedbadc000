import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.apache.beam.sdk.transforms.Combine;
import org.apache.beam.sdk.transforms.GroupByKey;
import org.apache.beam.sdk.transforms.MapValues;
import org.apache.beam.sdk.transforms.SerializableFunction;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.TypeDescriptors;

/** Groups each key's values into one string, sorted and with spaces between them. */
final class Grouping {
  private Grouping() {}

  static PCollection<KV<String, String>> byKey(
      PCollection<KV<String, String>> input, boolean combine) {
    SerializableFunction<Iterable<String>, String> join = Grouping::join;
    if (combine) {
      return input.apply(Combine.perKey(join));
    }
    return input
        .apply(GroupByKey.create())
        .apply(MapValues.into(TypeDescriptors.strings()).via(join))
        .setCoder(input.getCoder());
  }

  static Stream<String> split(String joined) {
    return Stream.of(joined.split(" ")).filter(value -> !value.isEmpty());
  }

  private static String join(Iterable<String> values) {
    return StreamSupport.stream(values.spliterator(), false)
        .flatMap(Grouping::split)
        .sorted()
        .collect(Collectors.joining(" "));
  }
}
