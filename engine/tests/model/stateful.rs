//! State and timers, with the test as the worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use fresnel_engine::encoding::{Reader, Shape, TimerChange, TimerTimes, write};
use fresnel_engine::hold::Reason;
use fresnel_engine::pane::Pane;
use fresnel_engine::stage::{Bundle, BundleResult, Kind, Port, Signal, StatefulSpec, TimeDomain};
use fresnel_engine::state::{Address, Operation, Target};
use fresnel_engine::time::EventTime;
use fresnel_engine::window::{Window, WindowCoder};
use proptest::collection::vec;
use proptest::prelude::*;

use super::driver::*;

pub const WINDOW: (i64, i64) = (0, 1000);

fn with_families(names: &[&str]) -> Kind {
    Kind::Stateful(Arc::new(StatefulSpec {
        families: vec![TimeDomain::Event; names.len()],
        family_names: names.iter().map(|name| name.to_string()).collect(),
        ..StatefulSpec::default()
    }))
}

fn stateful(budget: usize) -> Driver {
    Driver::new(spec(with_families(&["report"])), budget)
}

pub fn event(key: i64, value: i64) -> Event {
    Event {
        windows: vec![WINDOW],
        ..Event::new(key, value, 0)
    }
}

pub fn bag(bundle: &mut Bundle, key: &[u8], operation: Operation<'_>) -> Vec<u8> {
    let window = &Window::interval(WINDOW.0, WINDOW.1)
        .spellings()
        .next()
        .unwrap();
    let address = Address {
        state_id: "bag",
        window,
        key,
    };
    let page = bundle
        .state
        .as_mut()
        .unwrap()
        .serve(address, Target::Bag, operation);
    page.unwrap().data.into()
}

/// An element appends its value to its key's bag, and sets the timer tagged by the value's parity
/// to that time. A timer reports the bag. Returns the reports: key, time and bag.
fn settle(driver: &mut Driver) -> Vec<(i64, i64, Vec<u8>)> {
    let mut reports = Vec::new();
    while let Some((id, mut bundle)) = driver.start_bundle() {
        let pairs = read_all(&bundle.input, &pairs(Shape::Varint), |e| {
            (number(e.key()), number(e.value()))
        });
        let (mut changes, reported) = (Vec::new(), reports.len());
        for (number, value) in pairs {
            let mut key = Vec::new();
            write::varint(&mut key, number);
            bag(&mut bundle, &key, Operation::Append(&[value as u8]));
            let times = TimerTimes {
                fire: value,
                hold: value,
                pane: Pane::NO_FIRING,
            };
            times.encode(
                &key,
                &[value as u8 % 2],
                &Window::interval(WINDOW.0, WINDOW.1),
                &mut changes,
            );
        }
        let due = std::mem::take(&mut bundle.timers[0]);
        let mut reader = Reader::new(&due);
        while !reader.is_empty() {
            let timer =
                TimerChange::read(&mut reader, &Shape::Varint, WindowCoder::Interval).unwrap();
            let fire = timer.times.unwrap().fire;
            assert!(driver.status().output_watermark <= at(fire));
            let content = bag(&mut bundle, timer.key, Operation::Get { token: b"" });
            reports.push((number(timer.key), fire, content));
        }
        // Some bundles are lost, with all that they have done.
        if [2, 5].contains(&(id.0 % 7)) {
            reports.truncate(reported);
            match id.0 % 7 {
                2 => driver.abort(id),
                _ => driver.restart(),
            }
            continue;
        }
        let (state, timers) = (bundle.state, vec![(0, changes.into())]);
        driver.commit(
            id,
            BundleResult {
                state,
                timers,
                ..BundleResult::default()
            },
        );
    }
    reports
}

proptest! {
    #![proptest_config(super::seeded(40))]

    #[test]
    fn timers_see_what_arrived_before_their_watermark_however_late_the_stage_runs(
        rounds in vec((vec((0..40i64, 0..30i64), 0..60), 0..20i64, any::<bool>()), 0..10),
        budget in prop::sample::select(&[PLENTY, 1][..]),
        is_strict in any::<bool>(),
    ) {
        let mut driver = stateful(budget);
        if is_strict {
            driver.set(Signal::Strict(1));
        }
        let (mut bags, mut timers) = (BTreeMap::<i64, Vec<u8>>::new(), BTreeMap::new());
        let (mut watermark, mut reports, mut expected) = (0, Vec::new(), Vec::new());
        driver.watermark(Port::Main, at(0));
        for (pairs, advance, keeps_up) in rounds.into_iter().chain([(Vec::new(), 500, true)]) {
            let events: Vec<_> = pairs.iter().map(|(key, ahead)| event(*key, watermark + ahead)).collect();
            driver.send(&events);
            watermark += advance;
            driver.watermark(Port::Main, at(watermark));
            if keeps_up {
                reports.extend(settle(&mut driver));
            }
            for Event { key, value, .. } in events {
                bags.entry(key).or_default().push(value as u8);
                timers.insert((key, value % 2), value);
            }
            let due = timers.extract_if(.., |_, time| *time < watermark);
            expected.extend(due.map(|((key, _), time)| (key, time, bags[&key].clone())));
        }
        expected.sort();
        reports.sort_by_key(|(key, ..)| *key);
        prop_assert_eq!(reports, expected);
    }
}

#[test]
fn a_timer_holds_the_watermark_until_it_has_fired_and_state_goes_with_its_window() {
    let mut driver = stateful(PLENTY);
    driver.send(&[event(1, 50)]);
    settle(&mut driver);
    driver.watermark(Port::Main, at(70));
    let status = driver.status();
    assert!(status.output_watermark <= at(50) && status.hold.reason != Reason::Upstream);
    assert_eq!(settle(&mut driver), [(1, 50, vec![50])]);
    assert_eq!(
        driver.stage.inventory().counts,
        [("state cells", 1), ("timers", 0)]
    );
    driver.watermark(Port::Main, at(WINDOW.1));
    driver.send(&[event(1, 60)]);
    assert_eq!((settle(&mut driver), driver.status().dropped), (vec![], 1));
    assert_eq!(
        driver.stage.inventory().counts,
        [("state cells", 0), ("timers", 0)]
    );
}

#[test]
fn timers_keep_their_family_when_new_code_has_another_before_it() {
    let mut driver = stateful(PLENTY);
    driver.send(&[event(1, 50)]);
    settle(&mut driver);
    driver.spec.kind = with_families(&["added", "report"]);
    driver.restart();
    driver.watermark(Port::Main, at(70));
    let timers = driver.start_bundle().unwrap().1.timers;
    assert!(timers[0].is_empty() && !timers[1].is_empty());
}

#[test]
fn a_key_is_in_one_bundle_at_a_time() {
    let mut driver = stateful(PLENTY);
    driver.send(&[event(1, 10)]);
    let (id, first) = driver.start_bundle().unwrap();
    driver.send(&[event(1, 20)]);
    driver.watermark(Port::Main, EventTime::MAX);
    assert!(driver.start().is_none());
    driver.commit(
        id,
        BundleResult {
            state: first.state,
            ..BundleResult::default()
        },
    );
    assert_eq!(values_of(&driver.start_bundle().unwrap().1), [20]);
}
