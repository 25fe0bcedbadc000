//! Side inputs: what each is made of, when a change to it is shown, and what readers get.

mod changes;
mod views;

pub(crate) use self::changes::Unpublished;
pub use self::views::{Query, SideInputViews};
use crate::batch::Layout;
use crate::encoding::ElementFormat;
use crate::window::WindowCoder;
use crate::windowing::AllowedLateness;

#[derive(Debug, Clone)]
pub struct SideInputSpec {
    pub format: ElementFormat,
    /// It is read by key, and never as a list.
    pub is_multimap: bool,
    /// It may change after a reader has seen it.
    pub is_unbounded: bool,
    /// A window is ready with its first values. Otherwise it waits for the watermark.
    pub ready_early: bool,
    /// How long after its end a window may get its first values, and so is not ready without any.
    pub wait: AllowedLateness,
    pub panes: Panes,
    /// Each row is one pane of a grouping, under its key, so it needs no `Origin`.
    pub rows_are_panes: bool,
    /// Those of a grouping that feeds it do.
    pub windows_merge: bool,
    /// For rows that have no `Origin` and are not panes. Absent if the plan makes no such rows.
    pub ungrouped: Option<Refresh>,
}

/// Which panes of a grouping replace the rows that came from their key's earlier panes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Panes {
    AddUp,
    /// Those before them add up.
    LateOnesReplace,
    Replace,
    /// Even those of the key's other windows.
    ReplaceAcrossWindows,
}

/// What rows from no grouping do to the earlier ones of their window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refresh {
    Append,
    /// They are added, but that a lone value in a later pane replaces a lone value.
    LoneValue,
    /// Those with the latest timestamp are the side input. A lone value also replaces another.
    ByTimestamp,
}

impl SideInputSpec {
    /// Every main window reads the global window, so there is nothing to ask.
    pub fn is_global(&self) -> bool {
        self.format.window == WindowCoder::Global
    }

    pub fn layout(&self) -> Layout {
        match self.ungrouped {
            Some(Refresh::ByTimestamp) => Layout::ValuesByTime,
            _ => Layout::Values,
        }
    }

    /// What the arrangement of its stored rows depends on.
    pub fn access(&self) -> &'static str {
        match (self.is_multimap, self.only_grows()) {
            (false, _) => "a list",
            (true, true) => "a multimap that only grows",
            (true, false) => "a multimap whose rows are replaced",
        }
    }

    /// No window can be freed, so those of a stream are kept on disk.
    fn piles_up(&self) -> bool {
        self.is_unbounded && !self.is_global()
    }

    fn only_grows(&self) -> bool {
        self.panes == Panes::AddUp && self.ungrouped.is_none_or(|rule| rule == Refresh::Append)
    }

    /// Whether a reader could meet half of a change, were it shown as it arrives.
    pub fn needs_synchronizing(&self) -> bool {
        self.is_unbounded && (self.ready_early || !self.only_grows())
    }
}
