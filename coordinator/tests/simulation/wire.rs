//! Rows, groups and timers as bytes.

use fresnel_engine::encoding::{Reader, Shape, TimerChange, write};
use fresnel_engine::pane::Pane;
use fresnel_engine::stage::Bundle;
use fresnel_engine::time::EventTime;
use fresnel_engine::window::{Window, WindowCoder};

use crate::graph;
use crate::scenario::{Row, Span};

pub fn window(span: Span) -> Window {
    Window::interval(span.0, span.1)
}

pub fn number(value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    write::varint(&mut out, value);
    out
}

pub fn numbers(bytes: &[u8]) -> Vec<i64> {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(|| reader.varint().ok()).collect()
}

pub fn encode(rows: &[Row]) -> Vec<u8> {
    let mut out = Vec::new();
    for row in rows {
        write::header(
            &mut out,
            EventTime::from_millis(row.time),
            &window(row.window),
            Pane::NO_FIRING,
        );
        write::varint(&mut out, row.key);
        write::varint(&mut out, row.value);
    }
    out
}

pub fn input(bundle: &Bundle) -> Vec<u8> {
    bundle
        .input
        .iter()
        .flat_map(|extent| extent.read().unwrap())
        .collect()
}

/// A row for each element, with its pane and all of its values.
pub fn elements(bundle: &Bundle, are_groups: bool) -> Vec<(Row, Pane, Vec<i64>)> {
    let (format, mut all) = (
        if are_groups {
            graph::groups()
        } else {
            graph::rows()
        },
        Vec::new(),
    );
    let scanned = format.scan(&input(bundle), |_, element| {
        let values = numbers(&element.value()[if are_groups { 4 } else { 0 }..]);
        let row = Row {
            key: numbers(element.key())[0],
            value: values.iter().sum(),
            time: element.timestamp.millis(),
            window: element.first_window().unwrap().bounds().unwrap(),
        };
        all.push((row, element.pane, values));
        Ok(())
    });
    scanned.map(|()| all).unwrap()
}

/// Each with its family, and as a row at its time whose value is its tag.
pub fn timers(bundle: &Bundle) -> Vec<(usize, Row)> {
    let mut all = Vec::new();
    for (family, bytes) in bundle.timers.iter().enumerate() {
        let mut reader = Reader::new(bytes);
        while !reader.is_empty() {
            let timer =
                TimerChange::read(&mut reader, &Shape::Varint, WindowCoder::Interval).unwrap();
            let row = Row {
                key: numbers(timer.key)[0],
                value: numbers(timer.tag)[0],
                time: timer.times.unwrap().fire,
                window: timer.windows[0].bounds().unwrap(),
            };
            all.push((family, row));
        }
    }
    all
}

/// Calls `answer` with each question of a bundle, and the place for its answer.
pub fn answer(bundle: &Bundle, mut answer: impl FnMut(&mut Reader<'_>, &mut Vec<u8>)) -> Vec<u8> {
    let (bytes, mut out) = (input(bundle), Vec::new());
    let mut reader = Reader::new(&bytes);
    while !reader.is_empty() {
        // A timestamp, a count of windows, a pane, and the question's number behind its length.
        out.extend_from_slice(reader.take(8 + 4 + 1 + 9).unwrap());
        answer(&mut reader, &mut out);
    }
    out
}

pub fn read_span(reader: &mut Reader<'_>) -> Span {
    WindowCoder::Interval
        .read(reader)
        .unwrap()
        .bounds()
        .unwrap()
}
