//! Any bytes from a worker, as elements and as timers, through every layout and a grouping.

#![no_main]

use std::sync::Arc;

use fresnel_engine::Result;
use fresnel_engine::batch::Layout;
use fresnel_engine::encoding::{ElementFormat, Reader, Shape, TimerChange};
use fresnel_engine::output::{Consumer, OutputWriter, Route};
use fresnel_engine::segment::SegmentStore;
use fresnel_engine::stage::*;
use fresnel_engine::time::{EventTime, Now};
use fresnel_engine::window::WindowCoder;
use fresnel_engine::windowing::{Merging, Windowing};

fn shape(choices: &mut impl Iterator<Item = u8>) -> Shape {
    match choices.next().unwrap_or(0) % 7 {
        0 => Shape::Varint,
        1 => Shape::Bool,
        2 => Shape::Double,
        3 => Shape::LengthPrefixed,
        4 => Shape::Nullable(shape(choices).into()),
        5 => Shape::iterable(shape(choices)),
        _ => Shape::pair(shape(choices), shape(choices)),
    }
}

fn writer(format: &ElementFormat, layout: Layout, store: &SegmentStore) -> OutputWriter {
    let (stage, port, format) = (StageId(0), Port::Main, format.clone());
    let consumers = vec![Consumer {
        stage,
        port,
        layout,
        needs_origin: false,
    }];
    OutputWriter::new(Arc::new([Route { format, consumers }]), store.clone())
}

fn run(spec: &StageSpec, output: &ElementFormat, chunk: &[u8]) -> Result<()> {
    let (store, now, id) = (SegmentStore::default(), Now::default(), WorkId(0));
    let pace = Pace {
        cores: 1,
        slots: 1,
        patience_millis: 0,
    };
    let mut stage = spec.build(pace, &store);
    let mut input = writer(&spec.format, spec.layout(), &store);
    input.write(0, chunk)?;
    for delivery in input.finish()? {
        stage.handle_batches(Port::Main, delivery.batches, now)?;
    }
    stage.handle_watermark(Port::Main, EventTime::MAX, now)?;
    while stage.poll_status(now)?.ready
        && let Some(Work::Task(mut task)) = stage.poll_work(id, now)?
    {
        task.run(&mut writer(output, Layout::Values, &store))?;
        stage.handle_outcome(id, Outcome::Task(task), now)?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(([window, kind, choices @ ..], chunk)) = data.split_first_chunk::<8>() else {
        return;
    };
    let window = [
        WindowCoder::Global,
        WindowCoder::Interval,
        WindowCoder::Custom,
    ][*window as usize % 3];
    let choices = &mut choices.iter().copied();
    let (key, value) = (shape(choices), shape(choices));
    TimerChange::read(&mut Reader::new(chunk), &key, window).ok();
    let format = |value| ElementFormat {
        window,
        value: Shape::pair(key.clone(), value),
    };
    let grouping = |merging| {
        let windowing = Windowing {
            merging,
            ..Windowing::default()
        };
        Kind::Grouping(Arc::new(GroupingSpec {
            windowing,
            ..GroupingSpec::default()
        }))
    };
    let (kind, output) = match kind % 4 {
        0 => (grouping(Merging::Never), Shape::iterable(value.clone())),
        1 => (grouping(Merging::Sessions), Shape::iterable(value.clone())),
        2 => (
            Kind::Watch(WatchMode::Cursor { lateness_micros: 5 }),
            value.clone(),
        ),
        _ => (Kind::Stateful(Arc::default()), value.clone()),
    };
    let spec = StageSpec {
        kind,
        format: format(value),
        side_inputs: Vec::new(),
        scripted: false,
        needs_stable_input: false,
    };
    run(&spec, &format(output), chunk).ok();
});
