//! What each step must emit, worked out in one pass over whole lists. It shares no code with
//! Fresnel, and knows nothing of watermarks, bundles or time.

use std::collections::BTreeMap;

use crate::scenario::{Panes, Row, Scenario, Span, Step, Timers, Windows};

/// Each step's rows, sorted. Absent for a step whose rows depend on the order of events.
pub fn evaluate(scenario: &Scenario, read: &[Row]) -> Vec<Option<Vec<Row>>> {
    let mut results: Vec<Option<Vec<Row>>> = Vec::new();
    for step in &scenario.steps {
        let of = |step: &usize| results[*step].clone().unwrap();
        let mut rows: Vec<Row> = match step {
            Step::Source => read.to_vec(),
            Step::Map {
                inputs,
                keys,
                windows,
                ..
            } => {
                let map = |row: Row| Row {
                    key: (row.key + row.value) % keys,
                    window: windows.of(row.time),
                    ..row
                };
                inputs.iter().flat_map(of).map(map).collect()
            }
            Step::Group {
                panes: Panes::Table,
                ..
            } => {
                results.push(None);
                continue;
            }
            Step::Group {
                input,
                panes: Panes::Values,
                ..
            }
            | Step::Stateful {
                input,
                timers: Timers::Flush(_),
            } => {
                let at_end = |row: Row| Row {
                    time: row.window.1 - 1,
                    ..row
                };
                of(input).into_iter().map(at_end).collect()
            }
            Step::Stateful {
                input,
                timers: Timers::Many(count, clearer),
            } => {
                let numbers = |row: Row| {
                    (0..*count)
                        .filter(|n| *n != clearer + 1)
                        .map(move |value| Row { value, ..row })
                };
                sums(of(input)).into_iter().flat_map(numbers).collect()
            }
            Step::Group { input, .. } | Step::Stateful { input, .. } => {
                match scenario.windows_of(*input) {
                    Windows::Fixed(_) => sums(of(input)),
                    Windows::Sessions(..) => sums(in_sessions(of(input))),
                }
            }
            Step::Join { input, side } => {
                let (side, windows) = (of(side), scenario.windows_of(*side));
                let join = |row: Row| {
                    let rows = side
                        .iter()
                        .filter(|other| other.window == windows.of(row.window.1 - 1));
                    Row {
                        value: row.value + rows.map(|other| other.value).sum::<i64>(),
                        ..row
                    }
                };
                of(input).into_iter().map(join).collect()
            }
            Step::Look { input, .. } => of(input),
        };
        rows.sort();
        results.push(Some(rows));
    }
    results
}

fn sums(rows: Vec<Row>) -> Vec<Row> {
    let mut sums = BTreeMap::<(i64, Span), i64>::new();
    for row in rows {
        *sums.entry((row.key, row.window)).or_default() += row.value;
    }
    let row = |((key, window), value): ((i64, Span), i64)| Row {
        key,
        value,
        time: window.1 - 1,
        window,
    };
    sums.into_iter().map(row).collect()
}

/// Widens windows until no two of a key overlap without being equal.
fn in_sessions(mut rows: Vec<Row>) -> Vec<Row> {
    loop {
        let before = rows.clone();
        for row in &mut rows {
            for other in before.iter().filter(|other| other.key == row.key) {
                if other.window.0 < row.window.1 && row.window.0 < other.window.1 {
                    row.window = (
                        row.window.0.min(other.window.0),
                        row.window.1.max(other.window.1),
                    );
                }
            }
        }
        if rows == before {
            return rows;
        }
    }
}
