//! Watch's deduplication, against sets and cursors, and its watermark, against Beam's rule.

use std::collections::HashMap;

use fresnel_engine::encoding::{Reader, Shape, write};
use fresnel_engine::pane::Pane;
use fresnel_engine::stage::{Kind, Port, WatchMode};
use fresnel_engine::time::EventTime;
use fresnel_engine::window::Window;
use proptest::collection::vec;
use proptest::prelude::*;

use super::driver::*;

const RECORD_BYTES: usize = 17;
const IS_LAST: u8 = 1;
const HAS_MORE_PARTS: u8 = 2;
const NEEDS_HOLD: u8 = 4;
const HAS_PROMISE: u8 = 8;

/// An identity and a time.
type Output = (u8, i64);

fn watch(mode: WatchMode, budget: usize) -> Driver {
    let mut spec = spec(Kind::Watch(mode));
    spec.format = pairs(Shape::LengthPrefixed);
    Driver::new(spec, budget)
}

/// The header is the part's number, the poll step's estimate, and any promise.
fn send(driver: &mut Driver, input: u8, flags: u8, header: &[i64], outputs: &[Output]) {
    let mut round = vec![flags, 0, 0, 0, 8 * header.len() as u8];
    round.extend(header.iter().flat_map(|field| field.to_be_bytes()));
    for (identity, micros) in outputs {
        round.extend(micros.to_be_bytes());
        round.extend([0, 0, 0, 1, 255, 255, 255, 255, *identity]);
    }
    let mut element = Vec::new();
    write::header(
        &mut element,
        at(0),
        &Window::interval(0, 1),
        Pane::NO_FIRING,
    );
    element.push(input);
    write::length_prefixed(&mut element, &round);
    driver.send_bytes(Port::Main, element);
}

fn micros_at(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(bytes[..8].try_into().unwrap())
}

/// Runs a task. Each part that comes out is the watermark in its header, and its outputs.
fn filter(driver: &mut Driver) -> Vec<(i64, Vec<Output>)> {
    let (work, format) = (driver.start().unwrap(), pairs(Shape::LengthPrefixed));
    let extents: Vec<_> = driver
        .finish_task(work, &format)
        .into_iter()
        .map(|b| b.extent)
        .collect();
    read_all(&extents, &format, |element| {
        let part = Reader::new(element.value()).length_prefixed().unwrap();
        let records = part[5 + usize::from(part[4])..].chunks(RECORD_BYTES);
        let outputs = records.map(|record| (record[16], micros_at(record)));
        (micros_at(&part[13..]), outputs.collect::<Vec<Output>>())
    })
}

fn poll(driver: &mut Driver, input: u8, is_last: bool, outputs: &[Output]) -> Vec<Output> {
    send(driver, input, is_last.into(), &[0, 0], outputs);
    filter(driver).into_iter().flat_map(|part| part.1).collect()
}

#[derive(Default)]
struct Model {
    cursor: Option<i64>,
    seen: HashMap<u8, i64>,
}

impl Model {
    fn poll(&mut self, mode: WatchMode, mut outputs: Vec<(u8, i64)>) -> Vec<(u8, i64)> {
        let floor = |cursor: Option<i64>| match mode {
            WatchMode::Cursor { lateness_micros } => cursor.map(|at| at - lateness_micros),
            _ => None,
        };
        outputs.retain(|&(identity, time)| match mode {
            WatchMode::StrictCursor => Some(time) > self.cursor,
            _ if Some(time) < floor(self.cursor) || self.seen.contains_key(&identity) => false,
            _ => self.seen.insert(identity, time).is_none(),
        });
        self.cursor = self.cursor.max(outputs.iter().map(|(_, time)| *time).max());
        self.seen
            .retain(|_, time| Some(*time) >= floor(self.cursor));
        outputs
    }
}

#[test]
fn an_input_without_a_last_round_holds_the_watermark_until_all_rounds_are_filtered() {
    let mut driver = watch(WatchMode::Exact, PLENTY);
    send(&mut driver, 0, NEEDS_HOLD, &[0, 0], &[(1, 1000), (2, 9000)]);
    filter(&mut driver);
    driver.watermark(Port::Main, at(9));
    send(&mut driver, 0, NEEDS_HOLD, &[1, 9000], &[(3, 5000)]);
    driver.watermark(Port::Main, EventTime::MAX);
    assert_eq!(driver.status().output_watermark, at(1));
    assert_eq!(filter(&mut driver), [(1000, vec![(3, 5000)])]);
    assert_eq!(driver.status().output_watermark, EventTime::MAX);
}

#[test]
fn an_input_holds_the_watermark_from_its_first_round_that_asks_for_it() {
    let mut driver = watch(WatchMode::Exact, PLENTY);
    poll(&mut driver, 0, false, &[(1, 1000)]);
    driver.restart();
    driver.watermark(Port::Main, at(4));
    assert_eq!(driver.status().output_watermark, at(4));
    send(&mut driver, 0, NEEDS_HOLD, &[1, 4000], &[(1, 9000)]);
    driver.watermark(Port::Main, at(9));
    assert!(filter(&mut driver).is_empty());
    assert_eq!(driver.status().output_watermark, at(4));
}

proptest! {
    #![proptest_config(super::seeded(100))]

    #[test]
    fn relisted_reordered_and_equal_time_outputs_pass_as_the_model_says(
        rounds in vec((0..3u8, prop::bool::weighted(0.1), vec((0..30u8, -5..8i64), 0..12)), 0..30),
        mode in prop::sample::select(&[
            WatchMode::Exact,
            WatchMode::StrictCursor,
            WatchMode::Cursor { lateness_micros: 6 },
        ][..]),
        budget in prop::sample::select(&[PLENTY, 1][..]),
    ) {
        let (mut driver, mut models) = (watch(mode, budget), HashMap::<u8, Model>::new());
        for ((input, is_last, mut outputs), now) in rounds.into_iter().zip(0..) {
            outputs.iter_mut().for_each(|(_, time)| *time += now);
            let emitted = poll(&mut driver, input, is_last, &outputs);
            prop_assert_eq!(emitted, models.entry(input).or_default().poll(mode, outputs));
            models.retain(|other, _| !(is_last && *other == input));
            let hashes = models.values().map(|model| model.seen.len()).sum();
            prop_assert_eq!(driver.stage.inventory().counts, [("inputs", models.len()), ("hashes", hashes)]);
        }
    }

    #[test]
    fn the_watermark_follows_each_inputs_promise_or_else_its_earliest_new_output(
        rounds in vec(
            (
                0..3u8,
                prop::bool::weighted(0.05),
                prop::option::weighted(0.2, -5000..8000i64),
                vec(vec((0..60u8, -5000..8000i64), 0..4), 1..4),
            ),
            0..30,
        ),
        mode in prop::sample::select(&[
            WatchMode::Exact,
            WatchMode::StrictCursor,
            WatchMode::Cursor { lateness_micros: 6000 },
        ][..]),
        budget in prop::sample::select(&[PLENTY, 1][..]),
    ) {
        const START: i64 = -20_500;
        const FAR_AHEAD: i64 = 1_000_000;
        let mut driver = watch(mode, budget);
        let mut models = HashMap::<u8, (Model, i64)>::new();
        for input in 0..3u8 {
            send(&mut driver, input, NEEDS_HOLD, &[0, START], &[]);
            filter(&mut driver);
            models.insert(input, (Model::default(), START));
        }
        driver.watermark(Port::Main, at(FAR_AHEAD / 1000));
        for ((input, is_last, promised, mut parts), number) in rounds.into_iter().zip(0i64..) {
            let Some((model, watermark)) = models.get_mut(&input) else {
                continue;
            };
            let now = 1000 * (number - 10);
            parts.iter_mut().flatten().for_each(|(_, time)| *time += now);
            let promised = promised.map(|time| time + now);
            let header: Vec<i64> = [0, FAR_AHEAD].into_iter().chain(promised).collect();
            let flags = NEEDS_HOLD | promised.map_or(0, |_| HAS_PROMISE);
            for (index, part) in parts.iter().enumerate() {
                let end = match (index + 1 < parts.len(), is_last) {
                    (true, _) => HAS_MORE_PARTS,
                    (false, true) => IS_LAST,
                    (false, false) => 0,
                };
                send(&mut driver, input, flags | end, &header, part);
                for (reported, _) in filter(&mut driver) {
                    prop_assert_eq!(reported, *watermark);
                }
            }
            let earliest_new = model.poll(mode, parts.concat()).iter().map(|new| new.1).min();
            *watermark = (*watermark).max(promised.or(earliest_new).unwrap_or(START));
            if is_last {
                models.remove(&input);
            }
            let least = models.values().map(|pair| pair.1).min().unwrap_or(FAR_AHEAD);
            prop_assert_eq!(driver.status().output_watermark, at(least.div_euclid(1000)));
        }
    }
}
