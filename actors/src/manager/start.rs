//! The state machines that a job starts with: new ones, or those of a cut.

use std::collections::{HashMap, VecDeque};

use fresnel_engine::stage::{Kind, Port, Stage};
use fresnel_engine::time::{EventTime, Now, ProcessingTime};

use fresnel_planner::StageKey;

use super::{clock, slots};
use crate::failure::Failure;
use crate::job::JobContext;
use fresnel_storage::{Cut, Position};

pub(crate) struct Start {
    pub(super) machines: Vec<Box<dyn Stage>>,
    pub(super) counts: Vec<[u64; 3]>,
    pub position: Option<Position>,
}

impl Start {
    pub fn fresh(job: &JobContext) -> Self {
        // A source goes last, and starts only if it leaves a slot free.
        let for_sources = 2 * usize::from(job.plan.has_unbounded_source());
        let machines = job.plan.stages.iter().map(|stage| {
            let mut pace = slots::pace(job, stage.environment());
            // Its bundles mostly wait for answers, so all that may be open can make headway.
            if stage.programs.iter().any(|program| program.has_lookups) {
                pace.cores = pace.cores.max(pace.slots.saturating_sub(for_sources));
            }
            stage.spec.build(pace, &job.store)
        });
        Self {
            machines: machines.collect(),
            counts: vec![[0; 3]; job.plan.stages.len()],
            position: None,
        }
    }

    /// It may wait for the disk.
    pub fn from(cut: Cut, job: &JobContext) -> Result<Self, Failure> {
        let mut unclaimed: HashMap<&StageKey, VecDeque<usize>> = HashMap::new();
        for (index, stage) in job.plan.stages.iter().enumerate() {
            let alike = unclaimed.entry(&stage.identity.key).or_default();
            alike.push_back(index);
        }
        let mut start = Self::fresh(job);
        let mut is_restored = vec![false; job.plan.stages.len()];
        start.position = Some(cut.position);
        for saved in cut.stages {
            let Some(index) = unclaimed.get_mut(&saved.key).and_then(VecDeque::pop_front) else {
                let cause = format!(
                    "The job's plan has no place for the stage of {:?}.",
                    saved.key.step
                );
                return Err(Failure::new(&[], cause));
            };
            if let Some(snapshot) = saved.snapshot {
                let restored = start.machines[index].restore(snapshot);
                restored.map_err(|error| Failure::new(&job.plan.stages[index].steps, error))?;
                (start.counts[index], is_restored[index]) = (saved.counts, true);
            }
        }
        start.check_new_sources(&is_restored, cut.position, job)?;
        Ok(start)
    }

    /// All that a new source gave to a stage whose input has ended would be late.
    fn check_new_sources(
        &mut self,
        is_restored: &[bool],
        position: Position,
        job: &JobContext,
    ) -> Result<(), Failure> {
        let now = Now {
            wall: clock::wall(),
            processing: ProcessingTime(position.processing_millis),
            commits: position.commit,
        };
        let mut new_sources: Vec<Option<&String>> = vec![None; is_restored.len()];
        for (index, stage) in job.plan.stages.iter().enumerate() {
            let is_source = matches!(stage.spec.kind, Kind::Impulse | Kind::TestStream(_));
            let own = (is_source && !is_restored[index]).then_some(&stage.name);
            let Some(source) = own.or(new_sources[index]) else {
                continue;
            };
            let fail = |cause: String| Failure::new(std::slice::from_ref(&stage.name), cause);
            if is_restored[index] {
                let status = self.machines[index].poll_status(now);
                if status.map_err(|e| fail(e.to_string()))?.input_watermark == EventTime::MAX {
                    return Err(fail(format!(
                        "its input has ended in the running job, and now comes from the new \
                         source '{source}'. Map it to \"\" in transform_name_mapping, so that it \
                         starts afresh. The running job goes on."
                    )));
                }
            }
            let consumers = stage.routes.iter().flat_map(|route| &route.consumers);
            for consumer in consumers.filter(|consumer| consumer.port == Port::Main) {
                new_sources[consumer.stage.0] = Some(source);
            }
        }
        Ok(())
    }
}
