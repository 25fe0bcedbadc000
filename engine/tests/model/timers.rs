//! Processing-time timers in a window that has expired.

use std::sync::Arc;

use fresnel_engine::encoding::{Reader, Shape, TimerChange, TimerTimes};
use fresnel_engine::pane::Pane;
use fresnel_engine::stage::{BundleResult, Kind, Port, StatefulSpec, TimeDomain, Work, WorkId};
use fresnel_engine::state::Operation;
use fresnel_engine::time::{EventTime, ProcessingTime};
use fresnel_engine::window::{Window, WindowCoder};

use super::driver::*;
use super::stateful::{WINDOW, bag, event};

const KEY: &[u8] = &[1];
const EXPIRATION: (usize, u8) = (1, 0);

fn with_an_element(has_expiration: bool) -> Driver {
    let kind = Kind::Stateful(Arc::new(StatefulSpec {
        families: vec![TimeDomain::Processing, TimeDomain::Event],
        family_names: vec!["clock".into(), "expiration".into()],
        expiration_family: has_expiration.then_some(1),
        ..StatefulSpec::default()
    }));
    let mut driver = Driver::new(spec(kind), PLENTY);
    driver.send(&[event(1, 0)]);
    driver
}

/// Runs one bundle, which does `state` and sets each tag's timer. Returns the family and the tag of
/// the timer that it was given, if any.
fn run(driver: &mut Driver, state: Operation<'_>, sets: &[(u8, i64)]) -> Option<(usize, u8)> {
    let (id, mut bundle) = driver.start_bundle().unwrap();
    let mut due = bundle.timers.iter().enumerate();
    let fired = due.find(|(_, due)| !due.is_empty()).map(|(family, due)| {
        let read = TimerChange::read(&mut Reader::new(due), &Shape::Varint, WindowCoder::Interval);
        (family, read.unwrap().tag.first().copied().unwrap_or(0))
    });
    bag(&mut bundle, KEY, state);
    let mut changes = Vec::new();
    for &(tag, fire) in sets {
        let (hold, pane) = (0, Pane::NO_FIRING);
        let window = Window::interval(WINDOW.0, WINDOW.1);
        TimerTimes { fire, hold, pane }.encode(KEY, &[tag], &window, &mut changes);
    }
    let result = BundleResult {
        state: bundle.state,
        timers: vec![(0, changes.into())],
        ..BundleResult::default()
    };
    driver.commit(id, result);
    fired
}

#[test]
fn pending_timers_fire_at_once_in_their_order_and_before_the_expiration() {
    for end in [at(WINDOW.1), EventTime::MAX] {
        let driver = &mut with_an_element(true);
        run(driver, Operation::Clear, &[(1, 9000), (2, 5000)]);
        assert!(!driver.status().ready);
        driver.watermark(Port::Main, end);
        let fired = [(); 3].map(|()| run(driver, Operation::Clear, &[]).unwrap());
        assert_eq!(fired, [(0, 2), (0, 1), EXPIRATION]);
        assert_eq!(driver.status().output_watermark, end);
    }
}

#[test]
fn a_timer_that_is_set_again_keeps_its_delay_and_its_window_while_its_key_has_state() {
    let driver = &mut with_an_element(true);
    run(driver, Operation::Append(b"x"), &[(1, 9000)]);
    driver.watermark(Port::Main, EventTime::MAX);
    run(driver, Operation::Append(b"x"), &[(1, 500)]);
    let status = driver.status();
    assert_eq!(
        (status.ready, status.timer_at),
        (false, Some(ProcessingTime(500)))
    );
    assert_eq!(status.output_watermark, at(0));
    driver.now.processing = ProcessingTime(500);
    assert_eq!(run(driver, Operation::Clear, &[(1, 1000)]), Some((0, 1)));
    assert_eq!(run(driver, Operation::Clear, &[]), Some(EXPIRATION));
    let status = driver.status();
    assert_eq!(
        (status.output_watermark, status.dropped_timers),
        (EventTime::MAX, 1)
    );
}

#[test]
fn a_timers_failures_are_counted_until_it_has_fired() {
    let driver = &mut with_an_element(false);
    run(driver, Operation::Clear, &[(1, 0)]);
    // A restart forgets the counts, so this asks the stage itself.
    for failures in 0..3 {
        let id = WorkId(100 + u64::from(failures));
        driver.stage.poll_status(driver.now).unwrap();
        match driver.stage.poll_work(id, driver.now).unwrap() {
            Some(Work::Bundle(bundle)) => assert_eq!(bundle.failures, failures),
            _ => panic!("a bundle was expected"),
        }
        driver.stage.handle_abort(id, true).unwrap();
    }
}
