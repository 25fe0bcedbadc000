//! A bundle's elements and timers, for the debug log.

use fresnel_engine::stage::{Bundle, Purpose, StageId};
use fresnel_planner::Program;

use crate::worker::{BundleStreams, Output};
use fresnel_planner::options::Topic;

pub struct Trace<'a> {
    pub streams: &'a BundleStreams,
    pub stage: StageId,
    pub program: &'a Program,
}

impl Trace<'_> {
    fn log(&self, topic: Topic, text: impl FnOnce() -> String) {
        let (job, id) = (&self.streams.worker.job, self.streams.instruction);
        let step = &job.plan.stages[self.stage.0].name;
        job.debug(topic, || {
            format!("instruction {id} of '{step}', {}", text())
        });
    }

    /// Questions about windows and their answers are not in the stage's own coders.
    fn elements(&self, output: Option<usize>, chunk: &[u8]) -> String {
        match self.program.purpose {
            Purpose::Process => self
                .streams
                .worker
                .job
                .show_elements(self.stage, output, chunk),
            purpose => format!("{purpose:?}: b\"{}\"", chunk.escape_ascii()),
        }
    }

    fn timers(&self, direction: &str, family: &str, chunk: &[u8]) {
        if !chunk.is_empty() {
            let timers = || self.streams.worker.job.show_timers(self.stage, chunk);
            self.log(Topic::Timers, || {
                format!("{direction} '{family}': {}", timers())
            });
        }
    }

    pub fn input(&self, bundle: &Bundle) {
        for extent in &bundle.input {
            let elements = || self.elements(None, &extent.read().unwrap_or_default());
            self.log(Topic::Data, || format!("input: {}", elements()));
        }
        for (family, chunk) in self.program.timer_families.iter().zip(&bundle.timers) {
            self.timers("firing", family, chunk);
        }
    }

    pub fn output(&self, output: &Output) {
        match output {
            Output::Data(chunk) => self.log(Topic::Data, || {
                let sink = self
                    .program
                    .sinks
                    .iter()
                    .position(|s| *s == chunk.transform_id);
                let end = if chunk.is_last { ", the last" } else { "" };
                let elements = self.elements(sink, &chunk.data);
                format!("output to {}{end}: {elements}", chunk.transform_id)
            }),
            Output::Timers(chunk) => self.timers("setting", &chunk.timer_family_id, &chunk.timers),
        }
    }
}
