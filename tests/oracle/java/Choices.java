import java.util.Random;
import java.util.SplittableRandom;

/** The choices that a seed decides. To draw them in another order changes what each seed means. */
final class Choices {
  private Choices() {}

  /** Mixes the seed first, since neighbouring seeds of a Random start alike. */
  static Random seeded(long seed) {
    return new Random(new SplittableRandom(seed).nextLong());
  }

  @SafeVarargs
  static <T> T pick(Random random, T... choices) {
    return choices[random.nextInt(choices.length)];
  }
}
