// How a job's state reads, and where it runs.

import type { JobSummary } from "../api/types";
import { Badge, type Tone } from "../widgets/Badge";

type JobState = JobSummary["state"];

const LOOKS: Record<JobState, [word: string, tone: Tone]> = {
  STOPPED: ["Not started", "plain"],
  STARTING: ["Starting", "tide"],
  RUNNING: ["Running", "tide"],
  DRAINING: ["Draining", "lamp"],
  CANCELLING: ["Cancelling", "lamp"],
  UPDATING: ["Updating", "lamp"],
  DONE: ["Done", "good"],
  DRAINED: ["Drained", "good"],
  CANCELLED: ["Cancelled", "plain"],
  UPDATED: ["Updated", "good"],
  FAILED: ["Failed", "bad"],
};

export const stateWord = (state: JobState) => LOOKS[state][0];

export function StateBadge({ state }: { state: JobState }) {
  return <Badge tone={LOOKS[state][1]}>{stateWord(state)}</Badge>;
}

export function RemoteBadge({ job }: { job: JobSummary }) {
  return job.remote === null ? null : <Badge tone="plain">Remote: {job.remote}</Badge>;
}
