//! Does for one stage what the actors do for a job. Keys and values are single varints.

use std::sync::Arc;

use fresnel_engine::batch::{Batch, Layout, Origin};
use fresnel_engine::encoding::{Element, ElementFormat, Reader, Shape, write};
use fresnel_engine::output::{Consumer, OutputWriter, Route};
use fresnel_engine::pane::{Pane, Timing};
use fresnel_engine::segment::{Extent, Governor, SegmentStore};
use fresnel_engine::stage::*;
use fresnel_engine::time::{EventTime, Now};
use fresnel_engine::window::{Window, WindowCoder};

pub const PLENTY: usize = usize::MAX;

const PACE: Pace = Pace {
    cores: 3,
    slots: 3,
    patience_millis: 1000,
};

pub fn at(millis: i64) -> EventTime {
    EventTime::from_millis(millis)
}

pub fn pairs(value: Shape) -> ElementFormat {
    ElementFormat {
        window: WindowCoder::Interval,
        value: Shape::pair(Shape::Varint, value),
    }
}

pub fn spec(kind: Kind) -> StageSpec {
    StageSpec {
        kind,
        format: pairs(Shape::Varint),
        side_inputs: Vec::new(),
        scripted: false,
        needs_stable_input: false,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub key: i64,
    pub value: i64,
    pub time: i64,
    pub windows: Vec<(i64, i64)>,
}

impl Event {
    /// In its fixed window of ten milliseconds.
    pub fn new(key: i64, value: i64, time: i64) -> Self {
        let start = time - time.rem_euclid(10);
        let windows = vec![(start, start + 10)];
        Self {
            key,
            value,
            time,
            windows,
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        self.encode_in(Pane::NO_FIRING, out);
    }

    pub fn encode_in(&self, pane: Pane, out: &mut Vec<u8>) {
        write::millis(out, self.time);
        write::count(out, self.windows.len()).unwrap();
        for (start, end) in &self.windows {
            Window::interval(*start, *end).encode(out);
        }
        pane.encode(out);
        write::varint(out, self.key);
        write::varint(out, self.value);
    }
}

pub fn encoded(events: &[Event]) -> Vec<u8> {
    let mut out = Vec::new();
    events.iter().for_each(|event| event.encode(&mut out));
    out
}

pub fn number(bytes: &[u8]) -> i64 {
    Reader::new(bytes).varint().unwrap()
}

pub fn read_all<T>(
    extents: &[Extent],
    format: &ElementFormat,
    mut read: impl FnMut(Element<'_>) -> T,
) -> Vec<T> {
    let mut all = Vec::new();
    for extent in extents {
        let bytes = extent.read().unwrap();
        let scanned = format.scan(&bytes, |_, element| {
            all.push(read(element));
            Ok(())
        });
        scanned.unwrap();
    }
    all
}

pub fn values_of(bundle: &Bundle) -> Vec<i64> {
    read_all(&bundle.input, &pairs(Shape::Varint), |e| number(e.value()))
}

pub struct Driver {
    pub stage: Box<dyn Stage>,
    pub store: SegmentStore,
    pub now: Now,
    pub spec: StageSpec,
    /// Of what is sent from now on.
    pub origin: Option<Arc<Origin>>,
    last: Status,
    works: u64,
    running: usize,
    /// Those that the job would send again after a restart.
    settings: Vec<Signal>,
}

impl Driver {
    pub fn new(spec: StageSpec, budget: usize) -> Self {
        let store = Governor::new(budget, std::env::temp_dir()).store();
        Self {
            stage: spec.build(PACE, &store),
            origin: None,
            running: 0,
            settings: Vec::new(),
            store,
            now: Now::default(),
            spec,
            last: Status::default(),
            works: 0,
        }
    }

    /// Gives the stage all of synchronized processing time that there is so far.
    pub fn synchronize(&mut self, port: Port) {
        let signal = Signal::Synchronized(port, self.now.synchronized());
        match port {
            // A job gives it out again after a restart, as soon as a trigger asks.
            Port::Main => self.set(signal),
            Port::Side(_) => self.stage.handle_signal(signal),
        }
    }

    pub fn set(&mut self, setting: Signal) {
        self.settings.push(setting);
        self.stage.handle_signal(setting);
    }

    /// Replaces the stage with one made from its snapshot. Bundles that are out are lost.
    pub fn restart(&mut self) {
        let snapshot = self.stage.save().unwrap();
        self.stage = self.spec.build(PACE, &self.store);
        self.stage.restore(snapshot).unwrap();
        self.settings
            .iter()
            .for_each(|s| self.stage.handle_signal(*s));
        self.running = 0;
    }

    pub fn abort(&mut self, id: WorkId) {
        self.running -= 1;
        self.stage.handle_abort(id, true).unwrap();
    }

    fn writer(&self, format: &ElementFormat, layout: Layout) -> OutputWriter {
        let (stage, port) = (StageId(0), Port::Main);
        let route = Route {
            format: format.clone(),
            consumers: vec![Consumer {
                stage,
                port,
                layout,
                needs_origin: true,
            }],
        };
        OutputWriter::new(Arc::new([route]), self.store.clone())
    }

    pub fn send_bytes(&mut self, port: Port, elements: Vec<u8>) {
        let layout = match port {
            Port::Main => self.spec.layout(),
            Port::Side(index) => self.spec.side_inputs[index].layout(),
        };
        let mut writer = self.writer(&self.spec.format, layout);
        writer.trace(self.origin.clone(), true);
        writer.write(0, elements).unwrap();
        self.now.commits += 1;
        for delivery in writer.finish().unwrap() {
            let handled = self.stage.handle_batches(port, delivery.batches, self.now);
            handled.unwrap();
        }
    }

    pub fn send(&mut self, events: &[Event]) {
        self.send_bytes(Port::Main, encoded(events));
    }

    pub fn send_pane(&mut self, port: Port, event: &Event, timing: Timing, index: i64) {
        let (pane, mut bytes) = (Pane::after(None, timing, false), Vec::new());
        event.encode_in(Pane { index, ..pane }, &mut bytes);
        self.send_bytes(port, bytes);
    }

    pub fn watermark(&mut self, port: Port, time: EventTime) {
        self.stage.handle_watermark(port, time, self.now).unwrap();
    }

    /// Also checks that neither watermark has gone back, nor the output passed the input.
    pub fn status(&mut self) -> Status {
        let mut status = self.stage.poll_status(self.now).unwrap();
        // A restart is itself the checkpoint that stable input waits for.
        if crate::RESTARTS && self.running == 0 && !status.wants_checkpoint {
            self.restart();
            let before = std::mem::replace(&mut status, self.stage.poll_status(self.now).unwrap());
            let seen = |s: Status| (s.output_watermark, s.ready, s.dropped, s.wake_at);
            assert_eq!(seen(before), seen(status));
        }
        assert!(status.input_watermark >= self.last.input_watermark);
        assert!(status.output_watermark >= self.last.output_watermark);
        assert!(status.output_watermark <= status.input_watermark);
        self.last = status;
        status
    }

    pub fn start(&mut self) -> Option<(WorkId, Work)> {
        self.works += 1;
        let id = WorkId(self.works);
        let work = self
            .status()
            .ready
            .then(|| self.stage.poll_work(id, self.now));
        let work = work?.unwrap().expect("a ready stage has work");
        self.running += 1;
        Some((id, work))
    }

    pub fn start_bundle(&mut self) -> Option<(WorkId, Bundle)> {
        self.start().map(|(id, work)| match work {
            Work::Bundle(bundle) => (id, bundle),
            Work::Task(_) => panic!("a bundle was expected"),
        })
    }

    pub fn commit(&mut self, id: WorkId, result: BundleResult) {
        self.running -= 1;
        let handled = self
            .stage
            .handle_outcome(id, Outcome::Bundle(result), self.now);
        handled.unwrap();
    }

    /// Runs a task and commits it, and returns what it emitted.
    pub fn finish_task(
        &mut self,
        (id, work): (WorkId, Work),
        format: &ElementFormat,
    ) -> Vec<Batch> {
        let Work::Task(mut task) = work else {
            panic!("a task was expected");
        };
        let mut writer = self.writer(format, Layout::Whole);
        task.run(&mut writer).unwrap();
        self.running -= 1;
        let handled = self.stage.handle_outcome(id, Outcome::Task(task), self.now);
        handled.unwrap();
        writer
            .finish()
            .unwrap()
            .into_iter()
            .flat_map(|d| d.batches)
            .collect()
    }
}
