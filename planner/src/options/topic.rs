//! What the debug log can be asked to show.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Control,
    Data,
    State,
    Timers,
    Metrics,
    Splits,
    Watermarks,
}

/// In the order of the enum.
const TOPICS: [(&str, Topic); 7] = [
    ("control", Topic::Control),
    ("data", Topic::Data),
    ("state", Topic::State),
    ("timers", Topic::Timers),
    ("metrics", Topic::Metrics),
    ("splits", Topic::Splits),
    ("watermarks", Topic::Watermarks),
];

impl Topic {
    pub fn name(self) -> &'static str {
        TOPICS[self as usize].0
    }

    /// Go and Java cut experiments at commas, so a plus sign also divides.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        if ["", "all", "true"].contains(&text) {
            return Ok(TOPICS.map(|(_, topic)| topic).into());
        }
        let topic = |word: &str| Some(TOPICS.iter().find(|(name, _)| *name == word.trim())?.1);
        let topics: Option<Vec<_>> = text.split([',', '+']).map(topic).collect();
        topics.ok_or_else(|| format!("all, or any of {}", TOPICS.map(|(name, _)| name).join("+")))
    }
}
