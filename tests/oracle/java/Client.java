import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.List;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.options.PipelineOptionsFactory;

/** Runs a job for each line of JSON on its input, and answers with a line of outcomes. */
public final class Client {
  record Request(
      List<String> options, Family family, int scriptSeed, List<Integer> seeds, int seconds) {}

  private Client() {}

  public static void main(String[] arguments) {
    PrintStream answers = System.out;
    System.setOut(System.err);
    // Only an explicit exit ends the threads that hung jobs and loopback workers leave behind.
    try {
      answerAll(new BufferedReader(new InputStreamReader(System.in)), answers);
      System.exit(0);
    } catch (Throwable broken) {
      broken.printStackTrace();
      System.exit(1);
    }
  }

  private static void answerAll(BufferedReader requests, PrintStream answers)
      throws IOException, InterruptedException {
    ObjectMapper json = new ObjectMapper();
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      Request request = json.readValue(line, Request.class);
      PipelineOptions options =
          PipelineOptionsFactory.fromArgs(request.options.toArray(String[]::new)).create();
      Job job = new Job(options, request.family, request.scriptSeed, request.seeds);
      answers.println(json.writeValueAsString(job.run(request.seconds)));
      answers.flush();
    }
  }
}
