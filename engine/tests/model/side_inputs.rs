//! When a main window may read its side input, and what it finds there.

use std::sync::Arc;

use fresnel_engine::batch::Origin;
use fresnel_engine::encoding::{Shape, write};
use fresnel_engine::hold::Reason;
use fresnel_engine::pane::{Pane, Timing};
use fresnel_engine::side_input::{Panes, Query, Refresh, SideInputSpec};
use fresnel_engine::stage::{BundleResult, Kind, Port, Purpose, Signal};
use fresnel_engine::time::EventTime;
use fresnel_engine::window::Window;
use fresnel_engine::windowing::AllowedLateness;

use super::driver::*;

const SIDE: Port = Port::Side(0);

fn side(ready_early: bool) -> SideInputSpec {
    SideInputSpec {
        format: pairs(Shape::Varint),
        is_multimap: true,
        is_unbounded: true,
        ready_early,
        wait: AllowedLateness::default(),
        panes: Panes::AddUp,
        rows_are_panes: false,
        windows_merge: false,
        ungrouped: Some(Refresh::Append),
    }
}

/// Its main window from 0 to 10 reads the side window from 0 to 100, as the test's worker says.
fn waiting(side: SideInputSpec, budget: usize) -> Driver {
    let mut spec = spec(Kind::Ordinary);
    spec.side_inputs.push(side);
    let mut driver = Driver::new(spec, budget);
    driver.send(&[Event::new(0, 1, 5)]);
    driver.watermark(Port::Main, at(50));
    let (id, question) = driver.start_bundle().unwrap();
    assert_eq!(question.purpose, Purpose::MapWindows { side_input: 0 });
    let mut answer = Vec::new();
    write::header(
        &mut answer,
        EventTime::MIN,
        &Window::global(),
        Pane::NO_FIRING,
    );
    write::length_prefixed(&mut answer, &[0; 8]);
    Window::interval(0, 100).encode(&mut answer);
    let answer = vec![answer.into()];
    driver.commit(
        id,
        BundleResult {
            answer,
            ..BundleResult::default()
        },
    );
    driver
}

fn row(key: i64, value: i64, time: i64) -> Event {
    Event {
        windows: vec![(0, 100)],
        ..Event::new(key, value, time)
    }
}

fn send_side_at(driver: &mut Driver, time: i64, pairs: &[(i64, i64)]) {
    let events: Vec<_> = pairs.iter().map(|&(k, v)| row(k, v, time)).collect();
    driver.send_bytes(SIDE, encoded(&events));
}

fn send_side(driver: &mut Driver, pairs: &[(i64, i64)]) {
    send_side_at(driver, 0, pairs);
}

/// What a reader finds now, sorted. The main element stays.
fn rows(driver: &mut Driver) -> Vec<(u8, u8)> {
    let (id, bundle) = driver.start_bundle().unwrap();
    let window = Window::interval(0, 100).spellings().next().unwrap();
    let read = |query| bundle.side_inputs[0].get(&window, query, b"").unwrap().data;
    let mut rows = Vec::new();
    if driver.spec.side_inputs[0].is_multimap {
        for key in read(Query::Keys) {
            let values = bundle.side_inputs[0].get(&window, Query::ValuesOf { key: &[key] }, b"");
            rows.extend(values.unwrap().data.into_iter().map(|value| (key, value)));
        }
    } else {
        rows.extend(read(Query::Values).chunks(2).map(|row| (row[0], row[1])));
    }
    driver.abort(id);
    rows.sort();
    rows
}

fn published(driver: &mut Driver) -> Vec<(u8, u8)> {
    driver.synchronize(SIDE);
    rows(driver)
}

/// As a list and as a multimap, in memory and spilled.
fn each_kind(side: SideInputSpec) -> impl Iterator<Item = Driver> {
    let kinds = [(true, PLENTY), (false, PLENTY), (true, 1), (false, 1)].into_iter();
    kinds.map(move |(is_multimap, budget)| {
        waiting(
            SideInputSpec {
                is_multimap,
                ..side.clone()
            },
            budget,
        )
    })
}

fn from_pane(driver: &mut Driver, key: u8, commits: u64, pairs: &[(i64, i64)]) {
    driver.origin = Some(Arc::new(Origin {
        grouping: 0,
        key: vec![key],
        window: Window::interval(0, 100),
        commits,
        place: 0,
        is_late: false,
        is_empty: pairs == [(0, 0)],
    }));
    send_side(driver, pairs);
}

#[test]
fn a_main_window_waits_for_the_end_of_its_side_window_and_says_so() {
    for budget in [PLENTY, 1] {
        let mut driver = waiting(side(false), budget);
        send_side(&mut driver, &[(1, 7), (2, 8), (1, 9)]);
        driver.watermark(Port::Side(0), at(99));
        let status = driver.status();
        assert_eq!(
            (status.ready, status.hold.reason),
            (false, Reason::SideInput(0))
        );
        assert_eq!(status.output_watermark, at(5));
        driver.watermark(Port::Side(0), at(100));
        let (_, bundle) = driver.start_bundle().unwrap();
        let window = Window::interval(0, 100).spellings().next().unwrap();
        let read = |query| bundle.side_inputs[0].get(&window, query, b"").unwrap().data;
        assert_eq!(read(Query::ValuesOf { key: &[1] }), [7, 9][..]);
        assert_eq!(read(Query::Keys), [1, 2][..]);
        assert_eq!(
            read(Query::Entries),
            [1, 0, 0, 0, 2, 7, 9, 2, 0, 0, 0, 1, 8][..]
        );
    }
}

#[test]
fn a_triggered_side_input_is_ready_with_its_first_values() {
    let mut driver = waiting(side(true), PLENTY);
    send_side(&mut driver, &[(1, 7)]);
    assert!(!driver.status().ready);
    assert_eq!(published(&mut driver), [(1, 7)]);
}

#[test]
fn an_empty_window_is_not_ready_while_its_trigger_may_yet_fire() {
    let wait = AllowedLateness { millis: 15 };
    let mut driver = waiting(
        SideInputSpec {
            wait,
            ..side(false)
        },
        PLENTY,
    );
    driver.watermark(SIDE, at(114));
    assert!(!driver.status().ready);
    driver.watermark(SIDE, at(115));
    assert_eq!(rows(&mut driver), []);
}

#[test]
fn a_pane_replaces_what_came_of_its_keys_earlier_panes_and_nothing_else() {
    let (panes, ungrouped) = (Panes::Replace, None);
    for mut driver in each_kind(SideInputSpec {
        panes,
        ungrouped,
        ..side(true)
    }) {
        from_pane(&mut driver, 1, 1, &[(5, 1), (6, 1)]);
        from_pane(&mut driver, 2, 1, &[(5, 2)]);
        assert_eq!(published(&mut driver), [(5, 1), (5, 2), (6, 1)]);
        from_pane(&mut driver, 1, 3, &[(7, 1)]);
        from_pane(&mut driver, 1, 2, &[(9, 9)]);
        from_pane(&mut driver, 1, 3, &[(8, 1)]);
        assert_eq!(published(&mut driver), [(5, 2), (7, 1), (8, 1)]);
        from_pane(&mut driver, 2, 4, &[]);
        assert_eq!(published(&mut driver), [(7, 1), (8, 1)]);
    }
}

#[test]
fn where_panes_are_parts_only_a_late_one_replaces_them() {
    let spec = SideInputSpec {
        panes: Panes::LateOnesReplace,
        rows_are_panes: true,
        ungrouped: None,
        ..side(false)
    };
    for mut driver in each_kind(spec) {
        driver.send_pane(SIDE, &row(1, 1, 99), Timing::Early, 0);
        driver.send_pane(SIDE, &row(1, 2, 99), Timing::OnTime, 1);
        driver.send_pane(SIDE, &row(2, 3, 99), Timing::OnTime, 0);
        driver.watermark(SIDE, at(100));
        assert_eq!(rows(&mut driver), [(1, 1), (1, 2), (2, 3)]);
        driver.send_pane(SIDE, &row(1, 4, 99), Timing::Late, 2);
        assert_eq!(published(&mut driver), [(1, 4), (2, 3)]);
    }
}

#[test]
fn a_pane_that_a_late_one_has_overtaken_is_not_added_to_it() {
    let (panes, ungrouped) = (Panes::LateOnesReplace, None);
    for mut driver in each_kind(SideInputSpec {
        panes,
        ungrouped,
        ..side(true)
    }) {
        from_pane(&mut driver, 2, 1, &[(9, 9)]);
        let origin = Origin {
            key: vec![1],
            commits: 3,
            is_late: true,
            ..(*driver.origin.take().unwrap()).clone()
        };
        driver.origin = Some(Arc::new(origin));
        send_side(&mut driver, &[(5, 20)]);
        from_pane(&mut driver, 1, 2, &[(5, 1)]);
        assert_eq!(published(&mut driver), [(5, 20), (9, 9)]);
    }
}

#[test]
fn a_lone_value_from_before_tracing_is_replaced_though_another_was_on_its_way() {
    let (panes, ungrouped) = (Panes::Replace, None);
    for mut driver in each_kind(SideInputSpec {
        panes,
        ungrouped,
        ..side(true)
    }) {
        for index in 0..2 {
            driver.send_pane(SIDE, &row(1, index, 0), Timing::Early, index);
            assert_eq!(published(&mut driver), [(1, index as u8)]);
        }
        from_pane(&mut driver, 1, 9, &[(1, 7)]);
        assert_eq!(published(&mut driver), [(1, 7)]);
    }
}

#[test]
fn the_rows_of_a_streams_side_windows_go_to_disk_whatever_the_budget() {
    let mut driver = waiting(side(true), PLENTY);
    send_side(&mut driver, &Vec::from_iter((0..1000).map(|key| (key, 1))));
    driver.synchronize(SIDE);
    driver.status();
    assert!(driver.store.usage().spilled > 0);
}

#[test]
fn a_pane_replaces_those_of_windows_within_its_own_only_if_windows_merge() {
    for (windows_merge, expected) in [(true, vec![(1, 2)]), (false, vec![(1, 1), (1, 2)])] {
        let spec = SideInputSpec {
            panes: Panes::Replace,
            ungrouped: None,
            windows_merge,
            ..side(true)
        };
        let mut driver = waiting(spec, PLENTY);
        from_pane(&mut driver, 1, 1, &[(1, 1)]);
        let origin = Origin {
            window: Window::interval(0, 200),
            commits: 2,
            ..(*driver.origin.take().unwrap()).clone()
        };
        driver.origin = Some(Arc::new(origin));
        send_side(&mut driver, &[(1, 2)]);
        assert_eq!(published(&mut driver), expected);
    }
}

#[test]
fn a_refresh_is_shown_only_once_all_of_it_has_come() {
    let ungrouped = Some(Refresh::ByTimestamp);
    for mut driver in each_kind(SideInputSpec {
        ungrouped,
        ..side(true)
    }) {
        send_side_at(&mut driver, 1, &[(1, 1)]);
        send_side_at(&mut driver, 1, &[(2, 1)]);
        assert_eq!(published(&mut driver), [(1, 1), (2, 1)]);
        send_side_at(&mut driver, 2, &[(1, 2)]);
        assert_eq!(rows(&mut driver), [(1, 1), (2, 1)]);
        // This is given out now, and comes behind the rest, and behind the start of the next.
        let given_out = Signal::Synchronized(SIDE, driver.now.synchronized());
        send_side_at(&mut driver, 2, &[(2, 2)]);
        send_side_at(&mut driver, 3, &[(1, 3)]);
        driver.stage.handle_signal(given_out);
        let seen = rows(&mut driver);
        assert!(
            seen == [(1, 1), (2, 1)] || seen == [(1, 2), (2, 2)],
            "{seen:?}"
        );
        send_side_at(&mut driver, 3, &[(2, 3)]);
        assert_eq!(published(&mut driver), [(1, 3), (2, 3)]);
    }
}

#[test]
fn an_empty_pane_waits_for_the_readers_of_the_one_before() {
    let (panes, ungrouped) = (Panes::Replace, None);
    let mut driver = waiting(
        SideInputSpec {
            panes,
            ungrouped,
            ..side(true)
        },
        PLENTY,
    );
    from_pane(&mut driver, 1, 1, &[(5, 1)]);
    from_pane(&mut driver, 1, 2, &[(0, 0)]);
    driver.watermark(SIDE, at(100));
    assert_eq!(rows(&mut driver), [(5, 1)]);
    let (id, _) = driver.start_bundle().unwrap();
    driver.commit(id, BundleResult::default());
    driver.synchronize(SIDE);
    driver.status();
    driver.watermark(SIDE, EventTime::MAX);
    driver.send(&[Event::new(0, 1, 55)]);
    assert_eq!(rows(&mut driver), [(0, 0)]);
}
