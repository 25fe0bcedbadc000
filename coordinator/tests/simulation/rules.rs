//! What must hold after each event of one run, as seen from outside the coordinator.

use std::collections::{BTreeMap, BTreeSet};

use fresnel_coordinator::{Input, Topology, Turn};
use fresnel_engine::stage::{Port, StageId, Status, WorkId};
use fresnel_engine::time::EventTime;

use crate::graph::Role;
use crate::scenario::{Row, Scenario, Span, Step, Windows};
use crate::worker::{CLOCK, Running};

pub struct Rules<'s> {
    scenario: &'s Scenario,
    /// As the coordinator has heard them.
    pub statuses: Vec<Status>,
    /// As they have been sent.
    watermarks: BTreeMap<(StageId, Port), EventTime>,
    /// The work that has a slot, and the keys and windows that it has to itself.
    running: BTreeMap<WorkId, (StageId, BTreeSet<(i64, Span)>)>,
    /// When each residual may go on, by where it starts.
    pub resting: BTreeMap<i64, i64>,
}

impl<'s> Rules<'s> {
    pub fn new(scenario: &'s Scenario, stages: usize) -> Self {
        Self {
            scenario,
            statuses: vec![Status::default(); stages],
            watermarks: BTreeMap::new(),
            running: BTreeMap::new(),
            resting: BTreeMap::new(),
        }
    }

    pub fn check_turn(&mut self, turn: &Turn, topology: &Topology) {
        let stage = turn.stage;
        for input in &turn.inputs {
            match input {
                Input::Watermark(port, time) => {
                    let before = self.watermarks.insert((stage, *port), *time);
                    assert!(before < Some(*time), "a watermark went back");
                }
                Input::Batches(port, batches) if self.scenario.lateness.is_none() => {
                    let watermark = self.watermarks.get(&(stage, *port)).copied();
                    let is_ahead = batches
                        .iter()
                        .all(|batch| Some(batch.earliest) >= watermark);
                    assert!(
                        is_ahead,
                        "a watermark overtook its data on the way to {stage:?}"
                    );
                }
                _ => {}
            }
        }
        let Some(id) = turn.grant else { return };
        let node = &topology.stages[stage.0];
        self.running.insert(id, (stage, BTreeSet::new()));
        let is_beside =
            |(other, _): &&(StageId, _)| topology.stages[other.0].environment == node.environment;
        let slots = node.environment.map_or(topology.settings.cores, |id| {
            topology.settings.environments[id.0].slots
        });
        assert!(
            self.running.values().filter(is_beside).count() <= slots,
            "the slots are overdrawn"
        );
        for consumer in &node.routes[0].consumers {
            let status = self.statuses[consumer.stage.0];
            assert!(
                !status.ready || status.runnable_bytes <= self.scenario.credit_bytes,
                "the credit is overdrawn"
            );
        }
    }

    pub fn check_status(&mut self, stage: StageId, status: Status) {
        let before = std::mem::replace(&mut self.statuses[stage.0], status);
        assert!(
            status.input_watermark >= before.input_watermark,
            "a watermark went back"
        );
        assert!(
            status.output_watermark >= before.output_watermark,
            "a watermark went back"
        );
        assert!(
            status.output_watermark <= status.input_watermark,
            "an output passed its input"
        );
        // A restored stage starts where it was, and a source may since have gone back on its word.
        let has_moved =
            status.output_watermark > before.output_watermark && before != Status::default();
        assert!(
            !has_moved || status.output_watermark <= status.hold.time,
            "a watermark passed a hold"
        );
    }

    /// `durable` has each step's rows in the last checkpoint.
    pub fn check_bundle(&mut self, bundle: &Running<'_>, durable: Option<&[Vec<Row>]>, now: i64) {
        let (id, stage) = (bundle.assignment.id, bundle.assignment.stage);
        let rows = || bundle.elements.iter().map(|(row, ..)| row);
        match bundle.step() {
            Some(Step::Source) => {
                let is_due = |row: &Row| self.resting.remove(&row.key).is_none_or(|at| at <= now);
                assert!(rows().all(is_due), "a residual did not wait out its delay");
            }
            Some(Step::Map {
                inputs,
                is_stable: true,
                ..
            }) if self.scenario.checkpoint_millis.is_some() => {
                let is_saved = |row| {
                    durable
                        .is_some_and(|saved| inputs.iter().any(|step| saved[*step].contains(row)))
                };
                assert!(rows().all(is_saved), "stable input is in no checkpoint");
            }
            Some(
                Step::Stateful { input, .. }
                | Step::Group {
                    input,
                    early: Some(_),
                    ..
                },
            ) if matches!(self.scenario.windows_of(*input), Windows::Fixed(_)) => {
                // The panes of a triggered side input carry their order with them.
                if bundle.assignment.bundle.origin.is_some() {
                    return;
                }
                let is_stateful = bundle.assignment.bundle.state.is_some();
                let cell = |row: &Row| (row.key, if is_stateful { (0, 0) } else { row.window });
                let cells: BTreeSet<_> = rows()
                    .chain(bundle.timers.iter().map(|(_, row)| row))
                    .map(cell)
                    .collect();
                let mut others = self.running.values().filter(|(other, _)| *other == stage);
                assert!(
                    others.all(|(_, theirs)| theirs.is_disjoint(&cells)),
                    "a key is in two bundles"
                );
                self.running.insert(id, (stage, cells));
            }
            _ => {}
        }
        let watermark = self.statuses[stage.0].input_watermark.millis();
        for (family, timer) in &bundle.timers {
            let is_due = match *family {
                CLOCK => timer.time <= now || timer.window.1 <= watermark,
                _ => timer.time < watermark,
            };
            assert!(is_due, "a timer fired early: {timer:?}");
        }
    }

    /// Its grant was not used, or it has committed or been aborted.
    pub fn release(&mut self, id: WorkId) {
        assert!(self.running.remove(&id).is_some(), "{id:?} ended twice");
    }

    pub fn check_cut(&self, roles: &[Role]) {
        let is_own =
            |(stage, _): &(StageId, _)| matches!(roles[stage.0], Role::Impulse | Role::Grouping(_));
        assert!(
            !self.running.values().any(is_own),
            "a cut fell within a task"
        );
    }

    pub fn check_end(&self) {
        assert!(self.running.is_empty(), "work is left running");
        assert!(
            self.statuses
                .iter()
                .all(|s| s.output_watermark == EventTime::MAX),
            "a watermark is left held"
        );
    }
}
