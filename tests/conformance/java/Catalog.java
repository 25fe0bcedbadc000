import io.github.classgraph.ClassGraph;
import io.github.classgraph.ScanResult;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.apache.beam.sdk.testing.NeedsRunner;
import org.apache.beam.sdk.testing.UsesExternalService;
import org.apache.beam.sdk.testing.UsesJavaExpansionService;
import org.apache.beam.sdk.testing.UsesPythonExpansionService;
import org.apache.beam.sdk.testing.UsesSdkHarnessEnvironment;
import org.apache.beam.sdk.testing.ValidatesRunner;
import org.junit.Ignore;
import org.junit.Test;
import org.junit.experimental.categories.Category;
import org.junit.runner.Request;
import org.junit.runner.RunWith;
import org.junit.runners.JUnit4;

/** Finds the ValidatesRunner tests, and a few others, in the SDK's jar of tests. */
final class Catalog {
  /** Starts of the names of NeedsRunner tests that check the runner as much as the SDK. */
  private static final List<String> EXTRA_TESTS =
      List.of(
          "io.BoundedReadFromUnboundedSourceTest.testTimeBound",
          "transforms.MetadataPropagationTest.",
          "transforms.ParDoTest$TimerTests.testRelativeTimerWithOutputTimestamp",
          "transforms.ValueKindTest.",
          "transforms.WaitTest.");

  private static final List<Class<?>> NEED_MORE_THAN_A_RUNNER =
      List.of(
          UsesExternalService.class,
          UsesJavaExpansionService.class,
          UsesPythonExpansionService.class,
          UsesSdkHarnessEnvironment.class);

  private Catalog() {}

  static SortedMap<String, Request> testsMatching(Pattern wanted) {
    SortedMap<String, Request> tests = new TreeMap<>();
    try (ScanResult scan = new ClassGraph().acceptJars("*-tests.jar").enableAllInfo().scan()) {
      for (Class<?> type : scan.getClassesWithMethodAnnotation(Test.class).loadClasses(true)) {
        for (Method method : runnableMethods(type)) {
          String name = type.getName().replace("org.apache.beam.sdk.", "") + "." + method.getName();
          if (belongsToSuite(name, type, method) && wanted.matcher(name).find()) {
            tests.put(name, Request.method(type, method.getName()));
          }
        }
      }
    }
    return tests;
  }

  private static List<Method> runnableMethods(Class<?> type) {
    RunWith runWith = type.getAnnotation(RunWith.class);
    boolean plain = runWith == null || runWith.value() == JUnit4.class;
    if (!plain || Modifier.isAbstract(type.getModifiers())) {
      return List.of();
    }
    try {
      return List.of(type.getMethods());
    } catch (NoClassDefFoundError needsAnotherLibrary) {
      return List.of();
    }
  }

  private static boolean belongsToSuite(String name, Class<?> type, Method method) {
    if (!method.isAnnotationPresent(Test.class) || method.isAnnotationPresent(Ignore.class)) {
      return false;
    }
    List<Class<?>> categories = new ArrayList<>();
    for (AnnotatedElement place : List.<AnnotatedElement>of(type, method)) {
      Category category = place.getAnnotation(Category.class);
      if (category != null) {
        Collections.addAll(categories, category.value());
      }
    }
    boolean extra = EXTRA_TESTS.stream().anyMatch(name::startsWith);
    Class<?> required = extra ? NeedsRunner.class : ValidatesRunner.class;
    return categories.stream().anyMatch(required::isAssignableFrom)
        && Collections.disjoint(categories, NEED_MORE_THAN_A_RUNNER);
  }
}
