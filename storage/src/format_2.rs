//! Turns the engine's snapshots into the messages of `snapshot.proto`, and back.

use std::sync::Arc;

use fresnel_engine::batch::{Batch, Origin};
use fresnel_engine::large_group::LargeGroup;
use fresnel_engine::segment::Extent;
use fresnel_engine::shard::{ShardId, ShardSet};
use fresnel_engine::snapshot::*;
use fresnel_engine::time::{EventTime, ProcessingTime};
use fresnel_engine::window::Window;
use fresnel_planner::{Role, StageKey};
use indexmap::IndexMap;

pub mod message {
    include!(concat!(env!("OUT_DIR"), "/fresnel.stored.rs"));
}

/// Whole segments by their numbers, in the order of a checkpoint's list.
pub type Segments = IndexMap<u64, Extent>;

/// A value that is stored as a field of type `F`. Loading gives nothing if the field is damaged.
pub trait Stored<F>: Sized {
    fn store(self, segments: &mut Segments) -> F;
    fn load(field: F, segments: &[Extent]) -> Option<Self>;
}

/// For a value that a field holds as it is, or nearly.
macro_rules! scalar {
    ($($value:ty => $field:ty: $store:expr, $load:expr;)*) => {$(
        impl Stored<$field> for $value {
            fn store(self, _: &mut Segments) -> $field {
                $store(self)
            }

            fn load(field: $field, _: &[Extent]) -> Option<Self> {
                $load(field)
            }
        }
    )*};
}

scalar! {
    bool => bool: bool::from, Some;
    i64 => i64: i64::from, Some;
    u64 => u64: u64::from, Some;
    u8 => u8: u8::from, Some;
    String => String: String::from, Some;
    usize => u64: |n| n as u64, |n| usize::try_from(n).ok();
    EventTime => i64: EventTime::millis, |n| Some(EventTime::from_millis(n));
    ProcessingTime => i64: |time: Self| time.0, |n| Some(ProcessingTime(n));
    ShardSet => u64: |set: Self| set.0, |n| Some(ShardSet(n));
    ShardId => u64: |id: Self| id.index() as u64, |n| ShardId::all().nth(n as usize);
}

impl<F, T: Stored<F>> Stored<Vec<F>> for Vec<T> {
    fn store(self, segments: &mut Segments) -> Vec<F> {
        self.into_iter().map(|each| each.store(segments)).collect()
    }

    fn load(field: Vec<F>, segments: &[Extent]) -> Option<Self> {
        field.into_iter().map(|f| T::load(f, segments)).collect()
    }
}

impl<F, T: Stored<F>> Stored<Option<F>> for Option<T> {
    fn store(self, segments: &mut Segments) -> Option<F> {
        self.map(|value| value.store(segments))
    }

    fn load(field: Option<F>, segments: &[Extent]) -> Option<Self> {
        field.map_or(Some(None), |field| T::load(field, segments).map(Some))
    }
}

impl<F, T: Stored<F> + Clone> Stored<F> for Arc<T> {
    fn store(self, segments: &mut Segments) -> F {
        Arc::unwrap_or_clone(self).store(segments)
    }

    fn load(field: F, segments: &[Extent]) -> Option<Self> {
        T::load(field, segments).map(Arc::new)
    }
}

/// To protobuf, a message within another is always optional. One that is absent has its defaults.
macro_rules! nested {
    ($($name:ident),*) => {$(
        impl Stored<Option<message::$name>> for $name {
            fn store(self, segments: &mut Segments) -> Option<message::$name> {
                Some(Stored::<message::$name>::store(self, segments))
            }

            fn load(field: Option<message::$name>, segments: &[Extent]) -> Option<Self> {
                Self::load(field.unwrap_or_default(), segments)
            }
        }
    )*};
}

/// For structs whose message has their name and their fields.
macro_rules! alike {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Stored<message::$name> for $name {
            fn store(self, segments: &mut Segments) -> message::$name {
                message::$name { $($field: self.$field.store(segments)),* }
            }

            fn load(message: message::$name, segments: &[Extent]) -> Option<Self> {
                Some(Self { $($field: Stored::load(message.$field, segments)?),* })
            }
        }
        nested!($name);
    )*};
}

alike! {
    Snapshot {
        watermarks, backlog, dropped_elements, dropped_timers, unstable_input, side_input_gate,
        has_sent_impulse, test_stream, splittable, stateful, grouping, watch
    }
    Origin { grouping, key, window, commits, place, is_late, is_empty }
    Watermarks { input, output }
    Pending { batch, hold }
    Arrival { batch, watermark, output_watermark, at }
    UnstableInput { batches, watermark }
    Run { index, segments }
    SideInputGate { sides, watermark, open, waiting }
    SideInput { watermark, unmapped, blocked, version, rows, published, unpublished }
    BlockedWindow { main, side }
    TestStream { promised, steps_left, to_emit }
    Splittable { resting, is_draining, to_truncate }
    Resting { until, residual }
    Stateful { families, shards }
    StatefulShard { id, state, timers, settled, windows, closed_windows, inbox, sorted }
    SortedElement { timestamp, element }
    Timers { rows, sets, lent }
    TimerRow { name, value }
    Grouping { shards }
    Partition { id, settled, inbox, groups, parts }
    FrozenGroups {
        records, pages, watermark, now, synchronized, is_urgent, alarm, processing_deadline,
        synchronized_deadline, hold, count, bytes
    }
    Watch { inputs, numbered, dead_hashes, rows }
    WatchInput { key, number, cursor, greatest, hashes }
}

nested!(Extent, Window, Batch);

impl Stored<message::Extent> for Extent {
    fn store(self, segments: &mut Segments) -> message::Extent {
        let (place, _) = segments.insert_full(self.segment_number(), self.whole_segment());
        message::Extent {
            segment: place as u64,
            start: self.range().start as u64,
            length: self.len() as u64,
        }
    }

    fn load(message: message::Extent, segments: &[Extent]) -> Option<Self> {
        let [place, start, length] =
            [message.segment, message.start, message.length].map(|n| n as usize);
        Self::within(segments, place, start, length).ok()
    }
}

impl Stored<message::Window> for Window {
    fn store(self, _: &mut Segments) -> message::Window {
        let (bounds, custom) = (self.bounds(), self.custom_parts());
        let max_timestamp = bounds
            .map(|(_, end)| end.wrapping_sub(1))
            .or(custom.map(|(max, _)| max));
        message::Window {
            max_timestamp: max_timestamp.unwrap_or(0),
            start: bounds.map(|(start, _)| start),
            custom: custom.map(|(_, encoded)| encoded.to_vec()),
        }
    }

    fn load(message: message::Window, _: &[Extent]) -> Option<Self> {
        Some(match (message.start, message.custom) {
            (Some(start), _) => Self::interval(start, message.max_timestamp.wrapping_add(1)),
            (_, Some(encoded)) => Self::custom(message.max_timestamp, &encoded),
            _ => Self::global(),
        })
    }
}

impl Stored<message::LargeGroup> for LargeGroup {
    fn store(self, segments: &mut Segments) -> message::LargeGroup {
        let (token, pages) = self.parts();
        let pages = pages.to_vec().store(segments);
        message::LargeGroup { token, pages }
    }

    fn load(message: message::LargeGroup, segments: &[Extent]) -> Option<Self> {
        Some(Self::restored(
            message.token,
            Stored::load(message.pages, segments)?,
        ))
    }
}

impl Stored<message::Batch> for Batch {
    fn store(self, segments: &mut Segments) -> message::Batch {
        message::Batch {
            extent: self.extent.store(segments),
            count: self.count.store(segments),
            earliest: self.earliest.millis(),
            first_window_end: self.first_window_end.millis(),
            shard: self.shard.store(segments),
            window: self.window.store(segments),
            pane_index: self.pane_index,
            is_late: self.is_late,
            origin: self.origin.store(segments),
            ordered_by: self.ordered_by.0,
            large_groups: self.large_groups.unwrap_or_default().store(segments),
        }
    }

    fn load(message: message::Batch, segments: &[Extent]) -> Option<Self> {
        let large_groups: Vec<LargeGroup> = Stored::load(message.large_groups, segments)?;
        Some(Self {
            count: Stored::load(message.count, segments)?,
            earliest: EventTime::from_millis(message.earliest),
            first_window_end: EventTime::from_millis(message.first_window_end),
            shard: Stored::load(message.shard, segments)?,
            window: Stored::load(message.window, segments)?,
            pane_index: message.pane_index,
            is_late: message.is_late,
            origin: Stored::load(message.origin, segments)?,
            ordered_by: ShardSet(message.ordered_by),
            large_groups: (!large_groups.is_empty()).then(|| large_groups.into()),
            ..Self::new(Stored::load(message.extent, segments)?)
        })
    }
}

const OWN_ROLES: [(Role, message::stage_key::Role); 6] = {
    use message::stage_key::Role as Number;
    [
        (Role::Impulse, Number::Impulse),
        (Role::TestStream, Number::TestStream),
        (Role::Splittable, Number::Splittable),
        (Role::Stateful, Number::Stateful),
        (Role::Grouping, Number::Grouping),
        (Role::Watch, Number::Watch),
    ]
};

impl From<StageKey> for message::StageKey {
    fn from(key: StageKey) -> Self {
        let own = OWN_ROLES.into_iter().find(|(role, _)| *role == key.role);
        let (urn, tag) = match key.role {
            Role::Reader { urn, tag } => (urn, tag),
            _ => Default::default(),
        };
        Self {
            step: key.step,
            role: own.map(|(_, number)| number).unwrap_or_default().into(),
            urn,
            tag,
            side_readers: key.side_readers,
        }
    }
}

impl From<message::StageKey> for StageKey {
    fn from(key: message::StageKey) -> Self {
        let own = OWN_ROLES
            .into_iter()
            .find(|(_, number)| *number == key.role());
        let (urn, tag) = (key.urn, key.tag);
        Self {
            step: key.step,
            role: own.map_or(Role::Reader { urn, tag }, |(role, _)| role),
            side_readers: key.side_readers,
        }
    }
}
