import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.windowing.BoundedWindow;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollectionView;

/** Records at which step each element reads a side input, and the rows that it finds. */
final class RecordReads extends DoFn<KV<String, String>, Void> {
  private final Log log;
  private final PCollectionView<?> view;

  RecordReads(Log log, PCollectionView<?> view) {
    this.log = log;
    this.view = view;
  }

  @ProcessElement
  public void process(ProcessContext context, BoundedWindow window) {
    List<String> rows = rows(context.sideInput(view)).map(Object::toString).sorted().toList();
    KV<String, String> element = context.element();
    log.add(element.getKey(), window, log.step() + element.getValue() + " reads " + rows);
  }

  private static Stream<?> rows(Object side) {
    if (side instanceof Map<?, ?> map) {
      return map.entrySet().stream().map(entry -> KV.of(entry.getKey(), entry.getValue()));
    }
    return side instanceof List<?> list ? list.stream() : Stream.of(side);
  }
}
