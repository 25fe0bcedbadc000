//! The rules for panes, one to a test.

use fresnel_engine::hold::Reason;
use fresnel_engine::pane::Timing::{self, Early, Late, OnTime};
use fresnel_engine::stage::Port;
use fresnel_engine::time::ProcessingTime;
use fresnel_engine::trigger::{Delay, Trigger};
use fresnel_engine::windowing::*;

use super::driver::*;
use super::grouping::Grouper;

type Panes = Vec<(Timing, Vec<i64>)>;

fn grouper(trigger: Trigger, lateness: i64) -> Grouper {
    let lateness = AllowedLateness { millis: lateness };
    let windowing = Windowing {
        trigger,
        lateness,
        ..Windowing::default()
    };
    Grouper::new(windowing, PLENTY)
}

fn panes(grouper: &mut Grouper) -> Panes {
    let fired = grouper.settle().into_iter();
    fired
        .map(|fired| (fired.pane.timing, fired.values))
        .collect()
}

/// The element's value is its timestamp.
fn add(grouper: &mut Grouper, time: i64) -> Panes {
    grouper.driver.send(&[Event::new(0, time, time)]);
    panes(grouper)
}

fn advance(grouper: &mut Grouper, watermark: i64) -> Panes {
    grouper.driver.watermark(Port::Main, at(watermark));
    panes(grouper)
}

#[test]
fn a_window_fires_when_the_watermark_passes_its_last_instant() {
    let grouper = &mut grouper(Trigger::Default, 0);
    assert_eq!(add(grouper, 3), []);
    assert_eq!(advance(grouper, 9), []);
    assert_eq!(
        grouper.driver.stage.inventory().waiting_windows,
        Some((1, at(9)))
    );
    assert_eq!(advance(grouper, 10), [(OnTime, vec![3])]);
}

#[test]
fn lateness_is_judged_on_arrival_however_far_behind_the_stage_is() {
    let grouper = &mut grouper(Trigger::Default, 5);
    for (time, watermark) in [(1, 10), (2, 15), (3, 16)] {
        grouper.driver.send(&[Event::new(0, time, time)]);
        grouper.driver.watermark(Port::Main, at(watermark));
    }
    assert_eq!(panes(grouper), [(OnTime, vec![1]), (Late, vec![2])]);
    assert_eq!(grouper.driver.status().dropped, 1);
}

#[test]
fn early_and_late_triggers_take_turns_around_the_on_time_pane() {
    let count = |count| Some(Box::new(Trigger::ElementCount(count)));
    let (early, late) = (count(2), count(1));
    let grouper = &mut grouper(Trigger::EndOfWindow { early, late }, 100);
    assert_eq!(add(grouper, 1), []);
    assert_eq!(add(grouper, 2), [(Early, vec![1, 2])]);
    assert_eq!(add(grouper, 3), []);
    assert_eq!(advance(grouper, 10), [(OnTime, vec![3])]);
    assert_eq!(add(grouper, 4), [(Late, vec![4])]);
}

#[test]
fn a_finished_trigger_closes_its_window() {
    let grouper = &mut grouper(Trigger::ElementCount(1), 0);
    assert_eq!(add(grouper, 1), [(Early, vec![1])]);
    assert_eq!(add(grouper, 2), []);
    assert_eq!(advance(grouper, 10), []);
    assert_eq!(grouper.driver.status().dropped, 1);
}

#[test]
fn a_processing_time_trigger_counts_from_its_panes_first_element() {
    let delay = Trigger::ProcessingTime(vec![Delay::By { millis: 50 }]);
    let grouper = &mut grouper(Trigger::Repeat(delay.into()), 0);
    add(grouper, 1);
    grouper.driver.now.processing = ProcessingTime(49);
    assert_eq!(add(grouper, 2), []);
    assert_eq!(grouper.driver.status().timer_at, Some(ProcessingTime(50)));
    grouper.driver.now.processing = ProcessingTime(50);
    assert_eq!(panes(grouper), [(Early, vec![1, 2])]);
}

#[test]
fn synchronized_time_waits_for_word_from_upstream() {
    let grouper = &mut grouper(
        Trigger::Repeat(Trigger::SynchronizedProcessingTime.into()),
        0,
    );
    add(grouper, 1);
    grouper.driver.now.processing = ProcessingTime(5);
    assert_eq!(panes(grouper), []);
    assert!(grouper.driver.status().awaits_synchronized.is_some());
    grouper.driver.synchronize(Port::Main);
    assert_eq!(panes(grouper), [(Early, vec![1])]);
}

#[test]
fn a_pane_with_its_earliest_timestamp_holds_the_watermark_there() {
    let timestamps = TimestampCombiner::Earliest;
    let grouper = &mut Grouper::new(
        Windowing {
            timestamps,
            ..Windowing::default()
        },
        PLENTY,
    );
    add(grouper, 6);
    add(grouper, 2);
    advance(grouper, 8);
    let status = grouper.driver.status();
    assert_eq!(
        (status.output_watermark, status.hold.reason),
        (at(2), Reason::OpenWindow)
    );
    grouper.driver.watermark(Port::Main, at(10));
    assert_eq!(grouper.settle()[0].time, at(2));
}

#[test]
fn a_closed_session_swallows_no_other() {
    let windowing = Windowing {
        merging: Merging::Sessions,
        trigger: Trigger::ElementCount(2),
        ..Windowing::default()
    };
    let (grouper, mut fired) = (&mut Grouper::new(windowing, PLENTY), Vec::new());
    for time in [1, 2, 20, 11] {
        let windows = vec![(time, time + 10)];
        grouper.driver.send(&[Event {
            windows,
            ..Event::new(0, time, time)
        }]);
        fired.extend(panes(grouper));
    }
    assert_eq!(fired, [(Early, vec![1, 2]), (Early, vec![11, 20])]);
}

#[test]
fn an_early_pane_stays_early_however_closely_the_end_of_its_window_follows() {
    let early = Some(Trigger::SynchronizedProcessingTime.into());
    let windowing = Windowing {
        trigger: Trigger::EndOfWindow { early, late: None },
        keeps_panes_early: true,
        ..Windowing::default()
    };
    let grouper = &mut Grouper::new(windowing, PLENTY);
    for (value, timing) in [(1, Early), (2, OnTime)] {
        grouper
            .driver
            .send_pane(Port::Main, &Event::new(0, value, 9), timing, 0);
    }
    assert_eq!(advance(grouper, 10), [(Early, vec![1]), (OnTime, vec![2])]);
}

fn add_to_session(grouper: &mut Grouper, time: i64) -> Panes {
    let windows = vec![(time, time + 6)];
    grouper.driver.send(&[Event {
        windows,
        ..Event::new(0, time, time)
    }]);
    panes(grouper)
}

fn sessions(trigger: Trigger) -> Grouper {
    let windowing = Windowing {
        merging: Merging::Sessions,
        trigger,
        lateness: AllowedLateness { millis: 30 },
        ..Windowing::default()
    };
    Grouper::new(windowing, PLENTY)
}

#[test]
fn a_session_that_grows_after_its_end_has_its_new_end_as_its_timestamp() {
    let grouper = &mut sessions(Trigger::Never);
    add_to_session(grouper, 38);
    advance(grouper, 48);
    add_to_session(grouper, 41);
    grouper.driver.watermark(Port::Main, at(100));
    assert_eq!(grouper.settle()[0].time, at(46));
}

#[test]
fn a_session_that_opens_again_counts_toward_its_early_trigger_from_there() {
    let count = |count| Some(Box::new(Trigger::ElementCount(count)));
    let (early, late) = (count(2), count(3));
    let grouper = &mut sessions(Trigger::EndOfWindow { early, late });
    add_to_session(grouper, 10);
    assert_eq!(advance(grouper, 17), [(OnTime, vec![10])]);
    assert_eq!(add_to_session(grouper, 10), []);
    assert_eq!(add_to_session(grouper, 12), []);
    assert_eq!(add_to_session(grouper, 13), [(Early, vec![10, 12, 13])]);
}
