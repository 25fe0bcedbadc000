package fresnel.runner;

import com.fasterxml.jackson.annotation.JsonIgnore;
import java.util.Map;
import org.apache.beam.sdk.options.Default;
import org.apache.beam.sdk.options.Description;
import org.apache.beam.sdk.options.PipelineOptions;

/**
 * The options of {@link FresnelRunner}. Each is also a flag, such as {@code --fresnelRetries=3},
 * and {@code --help=FresnelPipelineOptions} describes them all.
 */
// Other runners declare the first five too. If a type, a default or a JsonIgnore differed from
// theirs, Beam would parse no options at all with both runners on the class path.
@Description("Options of FresnelRunner.")
public interface FresnelPipelineOptions extends PipelineOptions {
  @Description("Have run() wait for the job's end, as the DirectRunner does.")
  @Default.Boolean(true)
  boolean isBlockOnRun();

  void setBlockOnRun(boolean value);

  @Description("The HOST:PORT of a running server to use. Without it, the runner starts its own.")
  String getJobEndpoint();

  void setJobEndpoint(String value);

  @Description("Take a checkpoint every so many milliseconds.")
  @Default.Long(-1)
  Long getCheckpointingInterval();

  void setCheckpointingInterval(Long value);

  @Description("Replace the code of the running job that has the same jobName, and keep its state.")
  boolean isUpdate();

  void setUpdate(boolean value);

  @Description("For an update: the new name of each renamed step. An empty name drops it.")
  @JsonIgnore
  Map<String, String> getTransformNameMapping();

  void setTransformNameMapping(Map<String, String> value);

  @Description("For an update: accept coders that differ, since the new ones read the old bytes.")
  boolean isFresnelNoCoderCheck();

  void setFresnelNoCoderCheck(boolean value);

  @Description("Go on from where the job with this id failed, with mended code.")
  String getFresnelResume();

  void setFresnelResume(String value);

  @Description("If the job fails, do not save its progress for a later run to resume.")
  boolean isFresnelNoCut();

  void setFresnelNoCut(boolean value);

  @Description("Run a failed bundle again up to this many times.")
  Integer getFresnelRetries();

  void setFresnelRetries(Integer value);

  @Description("Hand the job to the job server that has this name on the server's command line.")
  String getFresnelRemote();

  void setFresnelRemote(String value);

  @Description("Do what a distributed runner may do. Takes a seed, or true for a random one.")
  String getFresnelStrict();

  void setFresnelStrict(String value);

  @Description("Give each step a stage of its own.")
  boolean isFresnelNoFusion();

  void setFresnelNoFusion(boolean value);

  @Description("Combine only after the grouping.")
  boolean isFresnelNoLifting();

  void setFresnelNoLifting(boolean value);

  @Description("Split and checkpoint no bundle, except to drain, update or suspend the job.")
  boolean isFresnelNoSplitting();

  void setFresnelNoSplitting(boolean value);

  @Description("Keep no samples of elements or keys.")
  boolean isFresnelNoSampling();

  void setFresnelNoSampling(boolean value);

  @Description("Have workers keep no state or side input between bundles.")
  boolean isFresnelNoCacheTokens();

  void setFresnelNoCacheTokens(boolean value);

  @Description("Keep all elements on the data stream.")
  boolean isFresnelNoEmbedding();

  void setFresnelNoEmbedding(boolean value);

  @Description("Do not offer short ids for metrics.")
  boolean isFresnelNoShortIds();

  void setFresnelNoShortIds(boolean value);

  @Description("Send each group as one element, and never as a state-backed iterable.")
  boolean isFresnelNoPaging();

  void setFresnelNoPaging(boolean value);

  @Description("Move processing time on to the next timer whenever the job is quiet.")
  boolean isFresnelNoRealClock();

  void setFresnelNoRealClock(boolean value);

  @Description("Log decoded messages: all, or topics such as control+data.")
  String getFresnelDebug();

  void setFresnelDebug(String value);

  @Description("Fail the job where the runner would otherwise make up for a worker's fault.")
  boolean isFresnelPedantic();

  void setFresnelPedantic(boolean value);
}
