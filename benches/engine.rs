//! The engine's hot paths: scanning a chunk, sharing it among shards, grouping it, and state.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fresnel_engine::batch::{Batch, Layout};
use fresnel_engine::encoding::{ElementFormat, Shape, write};
use fresnel_engine::output::{Consumer, OutputWriter, Route};
use fresnel_engine::pane::Pane;
use fresnel_engine::segment::{Governor, SegmentStore};
use fresnel_engine::stage::*;
use fresnel_engine::table::Table;
use fresnel_engine::time::{EventTime, Now};
use fresnel_engine::window::{Window, WindowCoder};
use fresnel_engine::windowing::{Merging, Windowing};

const ELEMENTS: i64 = 200_000;

fn format(value: Shape) -> ElementFormat {
    ElementFormat {
        window: WindowCoder::Interval,
        value: Shape::pair(Shape::Varint, value),
    }
}

/// Values of 100 bytes, ten to a key.
fn chunk(window_of: fn(i64) -> Window) -> Vec<u8> {
    let mut chunk = Vec::new();
    for number in 0..ELEMENTS {
        let time = number / (ELEMENTS / 10);
        write::header(
            &mut chunk,
            EventTime::from_millis(time),
            &window_of(time),
            Pane::NO_FIRING,
        );
        write::varint(&mut chunk, number % (ELEMENTS / 10));
        write::length_prefixed(&mut chunk, &[7; 100]);
    }
    chunk
}

fn writer(format: ElementFormat, layout: Layout, store: &SegmentStore) -> OutputWriter {
    let (stage, port) = (StageId(0), Port::Main);
    let consumers = vec![Consumer {
        stage,
        port,
        layout,
        needs_origin: false,
    }];
    OutputWriter::new(Arc::new([Route { format, consumers }]), store.clone())
}

fn arrange(chunk: &[u8], layout: Layout, store: &SegmentStore) -> Vec<Batch> {
    let mut writer = writer(format(Shape::LengthPrefixed), layout, store);
    writer.write(0, chunk).unwrap();
    writer.finish().unwrap().remove(0).batches
}

fn group(batches: Vec<Batch>, merging: Merging, store: &SegmentStore) {
    let windowing = Windowing {
        merging,
        ..Windowing::default()
    };
    let spec = StageSpec {
        kind: Kind::Grouping(Arc::new(GroupingSpec {
            windowing,
            ..GroupingSpec::default()
        })),
        format: format(Shape::LengthPrefixed),
        side_inputs: Vec::new(),
        scripted: false,
        needs_stable_input: false,
    };
    let pace = Pace {
        cores: 1,
        slots: 1,
        patience_millis: 0,
    };
    let (mut stage, now, id) = (spec.build(pace, store), Now::default(), WorkId(0));
    stage.handle_batches(Port::Main, batches, now).unwrap();
    stage
        .handle_watermark(Port::Main, EventTime::MAX, now)
        .unwrap();
    while stage.poll_status(now).unwrap().ready
        && let Some(Work::Task(mut task)) = stage.poll_work(id, now).unwrap()
    {
        let grouped = format(Shape::iterable(Shape::LengthPrefixed));
        task.run(&mut writer(grouped, Layout::Whole, store))
            .unwrap();
        stage.handle_outcome(id, Outcome::Task(task), now).unwrap();
    }
}

fn fill_table(store: &SegmentStore) {
    let mut table = Table::new(store);
    for number in 0..ELEMENTS {
        let name = (number * 7919 % (ELEMENTS / 10)).to_be_bytes();
        black_box(table.view().get(&name).unwrap());
        table.put(name.to_vec(), &[7; 100]).unwrap();
    }
}

fn hot_paths(criterion: &mut Criterion) {
    let mut benches = criterion.benchmark_group("engine");
    benches
        .throughput(Throughput::Elements(ELEMENTS as u64))
        .sample_size(10);
    let (store, tight) = (
        SegmentStore::default(),
        Governor::new(1 << 20, std::env::temp_dir()).store(),
    );
    let fixed = chunk(|_| Window::interval(0, 10));
    let sessions = chunk(|time| Window::interval(time, time + 2));
    for layout in [Layout::Whole, Layout::ByShard, Layout::ByWindowAndShard] {
        benches.bench_function(format!("arrange/{layout:?}"), |b| {
            b.iter(|| arrange(&fixed, layout, &store))
        });
    }
    for (name, chunk, merging, store) in [
        ("fixed", &fixed, Merging::Never, &store),
        ("sessions", &sessions, Merging::Sessions, &store),
        ("fixed, spilling", &fixed, Merging::Never, &tight),
    ] {
        let batches = arrange(chunk, Layout::ByShard, store);
        benches.bench_function(format!("group/{name}"), |b| {
            b.iter(|| group(batches.clone(), merging, store))
        });
    }
    benches.bench_function("state/in memory", |b| b.iter(|| fill_table(&store)));
    benches.bench_function("state/spilling", |b| b.iter(|| fill_table(&tight)));
}

criterion_group!(benches, hot_paths);
criterion_main!(benches);
