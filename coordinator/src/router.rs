//! What is known of each stage, and what waits to be sent to it.
//!
//! A stage's outbox is the one queue for all of its edges, so a watermark can never overtake the
//! data that was committed before it.

use std::collections::BTreeSet;

use crate::topology::Topology;
use fresnel_engine::stage::{Kind, Port, Signal, StageId, Status};
use fresnel_engine::time::{EventTime, Synchronized};

use crate::turn::Input;

pub struct Router {
    records: Vec<Record>,
    /// Stages that are owed a turn.
    owed: BTreeSet<StageId>,
    unanswered: usize,
    /// Stages whose output watermark has not reached the end of time.
    unfinished: usize,
    /// Where synchronized processing time starts from: the latest value given out.
    synchronized: Synchronized,
    /// The inputs that get it.
    synchronized_inlets: Vec<(StageId, Port)>,
}

#[derive(Default)]
struct Record {
    status: Status,
    outbox: Vec<Input>,
    unanswered: usize,
    running: usize,
    /// Its work holds synchronized processing time. Others pass on the latest value at once.
    holds_synchronized: bool,
    /// The main input first, and then each side input.
    inlets: Vec<Inlet>,
    outlets: Vec<(StageId, Port)>,
}

struct Inlet {
    feeders: Vec<StageId>,
    watermark: EventTime,
    /// Absent if nothing here or downstream needs it.
    synchronized: Option<Synchronized>,
}

fn inlet_of(port: Port) -> usize {
    match port {
        Port::Main => 0,
        Port::Side(index) => index + 1,
    }
}

impl Router {
    pub fn new(topology: &Topology) -> Self {
        let mut records: Vec<Record> = Vec::new();
        for stage in &topology.stages {
            let inlet = |_| Inlet {
                feeders: Vec::new(),
                watermark: EventTime::MIN,
                synchronized: None,
            };
            let consumers = stage.routes.iter().flat_map(|route| &route.consumers);
            records.push(Record {
                inlets: (0..=stage.spec.side_inputs.len()).map(inlet).collect(),
                outlets: consumers.map(|c| (c.stage, c.port)).collect(),
                ..Record::default()
            });
        }
        for feeder in 0..records.len() {
            for (stage, port) in records[feeder].outlets.clone() {
                let inlet = &mut records[stage.0].inlets[inlet_of(port)];
                inlet.feeders.push(StageId(feeder));
            }
        }
        let mut router = Self {
            owed: (0..records.len()).map(StageId).collect(),
            unanswered: 0,
            unfinished: records.len(),
            records,
            synchronized: Synchronized::default(),
            synchronized_inlets: Vec::new(),
        };
        router.plan_synchronizing(topology);
        // An input that nothing feeds, such as an empty flatten, is complete from the start.
        for (index, stage) in topology.stages.iter().enumerate() {
            let sides = (0..stage.spec.side_inputs.len()).map(Port::Side);
            for port in sides.chain([Port::Main]) {
                router.pass_watermark(StageId(index), port);
            }
        }
        router
    }

    pub fn status(&self, stage: StageId) -> &Status {
        &self.records[stage.0].status
    }

    pub fn feeders(&self, stage: StageId, port: Port) -> &[StageId] {
        &self.records[stage.0].inlets[inlet_of(port)].feeders
    }

    pub fn consumers(&self, stage: StageId) -> impl Iterator<Item = StageId> {
        self.records[stage.0].outlets.iter().map(|(id, _)| *id)
    }

    /// Makes sure that the stage gets a turn, even if there is nothing to tell it but the time.
    pub fn poke(&mut self, stage: StageId) {
        self.owed.insert(stage);
    }

    pub fn send(&mut self, stage: StageId, input: Input) {
        self.records[stage.0].outbox.push(input);
        self.poke(stage);
    }

    /// Synchronized processing time is held by the work that follows from a stream or from a clock.
    /// An unbounded source always has work, and a bounded one may have for as long as it likes.
    fn plan_synchronizing(&mut self, topology: &Topology) {
        let mut is_fed = vec![false; topology.stages.len()];
        for (index, stage) in topology.stages.iter().enumerate() {
            let is_source = stage.is_unbounded_source() && !is_fed[index]
                || matches!(stage.spec.kind, Kind::TestStream(_));
            let holds = is_fed[index] || stage.spec.kind.keeps_processing_time();
            self.records[index].holds_synchronized = holds;
            for (consumer, port) in &self.records[index].outlets {
                is_fed[consumer.0] |= *port == Port::Main && (holds || is_source);
            }
        }
        for (index, stage) in topology.stages.iter().enumerate().rev() {
            let record = &self.records[index];
            let mut outlets = record.outlets.iter();
            let is_needed = outlets.any(|(id, port)| {
                self.records[id.0].inlets[inlet_of(*port)]
                    .synchronized
                    .is_some()
            });
            let is_triggered = matches!(&stage.spec.kind, Kind::Grouping(g) if g.windowing.trigger.is_synchronized());
            let main =
                (is_triggered || is_needed && record.holds_synchronized).then_some(Port::Main);
            let sides = stage.spec.side_inputs.iter().enumerate();
            let sides = sides.filter(|(_, side)| side.needs_synchronizing());
            for port in sides.map(|(index, _)| Port::Side(index)).chain(main) {
                self.records[index].inlets[inlet_of(port)].synchronized = Some(self.synchronized);
                self.synchronized_inlets.push((StageId(index), port));
            }
        }
    }

    /// Gives out `now`, unless a value that is on its way will do for the stage that awaits one.
    pub fn synchronize(&mut self, awaited: Synchronized, now: Synchronized) {
        if !self.synchronized.covers(awaited) {
            self.synchronized = now;
            for (stage, port) in self.synchronized_inlets.clone() {
                self.pass_synchronized(stage, port);
            }
        }
    }

    fn pass_synchronized(&mut self, stage: StageId, port: Port) {
        let Some(passed) = self.records[stage.0].inlets[inlet_of(port)].synchronized else {
            return;
        };
        let feeders = self
            .feeders(stage, port)
            .iter()
            .map(|id| &self.records[id.0]);
        let held = feeders.filter(|feeder| feeder.holds_synchronized);
        let least = held.map(|feeder| feeder.status.synchronized).min();
        let least = least.unwrap_or(self.synchronized);
        if least > passed {
            self.records[stage.0].inlets[inlet_of(port)].synchronized = Some(least);
            self.send(stage, Input::Signal(Signal::Synchronized(port, least)));
        }
    }

    pub fn take_owed(&mut self) -> BTreeSet<StageId> {
        std::mem::take(&mut self.owed)
    }

    /// Empties the outbox into a turn, which the stage will answer.
    pub fn begin_turn(&mut self, stage: StageId) -> Vec<Input> {
        let record = &mut self.records[stage.0];
        record.unanswered += 1;
        self.unanswered += 1;
        std::mem::take(&mut record.outbox)
    }

    pub fn end_turn(&mut self, stage: StageId, status: Status) {
        let record = &mut self.records[stage.0];
        record.unanswered -= 1;
        self.unanswered -= 1;
        let before = std::mem::replace(&mut record.status, status);
        let has_moved = status.output_watermark != before.output_watermark;
        if !has_moved && status.synchronized == before.synchronized {
            return;
        }
        self.unfinished -= usize::from(has_moved && status.output_watermark == EventTime::MAX);
        for outlet in 0..record.outlets.len() {
            let (consumer, port) = self.records[stage.0].outlets[outlet];
            self.pass_synchronized(consumer, port);
            self.pass_watermark(consumer, port);
        }
    }

    fn least_watermark(&self, stage: StageId, port: Port) -> EventTime {
        let feeders = self.feeders(stage, port).iter();
        let least = feeders.map(|id| self.status(*id).output_watermark).min();
        least.unwrap_or(EventTime::MAX)
    }

    fn pass_watermark(&mut self, stage: StageId, port: Port) {
        let least = self.least_watermark(stage, port);
        let inlet = &mut self.records[stage.0].inlets[inlet_of(port)];
        if least > inlet.watermark {
            inlet.watermark = least;
            self.send(stage, Input::Watermark(port, least));
        }
    }

    pub fn begin_work(&mut self, stage: StageId) {
        self.records[stage.0].running += 1;
    }

    pub fn end_work(&mut self, stage: StageId) {
        self.records[stage.0].running -= 1;
    }

    /// It has work, or may turn out to have some when it answers.
    pub fn is_busy(&self, stage: StageId) -> bool {
        let record = &self.records[stage.0];
        record.status.ready || record.running + record.unanswered > 0 || self.owed.contains(&stage)
    }

    /// Every stage has been told everything, and has answered.
    pub fn is_settled(&self) -> bool {
        self.unanswered == 0 && self.owed.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0
    }
}
