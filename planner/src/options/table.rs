//! The one table of the runner's own pipeline options. It feeds the parser,
//! `DescribePipelineOptions` and `docs/options.md`.

use fresnel_proto::job_api::PipelineOptionDescriptor;
use fresnel_proto::job_api::pipeline_option_type::Enum as Type;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    CheckpointingInterval,
    Update,
    TransformNameMapping,
    NoCoderCheck,
    Resume,
    NoCut,
    Retries,
    Remote,
    Strict,
    NoFusion,
    NoLifting,
    NoSplitting,
    Pdb,
    NoCompiling,
    NoSampling,
    NoCacheTokens,
    NoEmbedding,
    NoShortIds,
    NoPaging,
    NoRealClock,
    PortableWatch,
    Debug,
    Pedantic,
}

pub struct Row {
    pub key: Key,
    pub name: &'static str,
    /// What its value is. A switch has none.
    pub value: Option<&'static str>,
    pub help: &'static str,
}

const fn switch(key: Key, name: &'static str, help: &'static str) -> Row {
    let value = None;
    Row {
        key,
        name,
        value,
        help,
    }
}

const fn valued(key: Key, name: &'static str, value: &'static str, help: &'static str) -> Row {
    Row {
        value: Some(value),
        ..switch(key, name, help)
    }
}

pub const TABLE: [Row; 23] = [
    valued(
        Key::CheckpointingInterval,
        "checkpointing_interval",
        "MILLISECONDS",
        "Take a checkpoint this often, so that the job survives a restart of the server",
    ),
    switch(
        Key::Update,
        "update",
        "Replace the code of the running job that has the same job_name, and keep its state",
    ),
    valued(
        Key::TransformNameMapping,
        "transform_name_mapping",
        "JSON",
        "For an update: the new name of each renamed step or composite. An empty name drops it",
    ),
    switch(
        Key::NoCoderCheck,
        "fresnel_no_coder_check",
        "For an update: accept coders that differ, since the new ones read the old ones' bytes",
    ),
    valued(
        Key::Resume,
        "fresnel_resume",
        "JOB",
        "Go on from where that job failed, with mended code. Python's FresnelRunner needs no id",
    ),
    switch(
        Key::NoCut,
        "fresnel_no_cut",
        "If the job fails, do not save its progress for a later run to resume",
    ),
    valued(
        Key::Retries,
        "fresnel_retries",
        "COUNT",
        "Run a failed bundle again up to this many times, and replace workers that die",
    ),
    valued(
        Key::Remote,
        "fresnel_remote",
        "NAME",
        "Hand the job to the job server that has this name on the server's command line",
    ),
    valued(
        Key::Strict,
        "fresnel_strict",
        "SEED",
        "Do what a distributed runner may do. As an experiment it needs no seed",
    ),
    switch(
        Key::NoFusion,
        "fresnel_no_fusion",
        "Give each step a stage of its own",
    ),
    switch(
        Key::NoLifting,
        "fresnel_no_lifting",
        "Combine only after the grouping, unless the SDK has lifted the combiner itself",
    ),
    switch(
        Key::NoSplitting,
        "fresnel_no_splitting",
        "Split and checkpoint no bundle, except to drain, update or suspend the job",
    ),
    switch(
        Key::Pdb,
        "fresnel_pdb",
        "Have the Python package's workers open the debugger in the frame that fails",
    ),
    switch(
        Key::NoCompiling,
        "fresnel_no_compiling",
        "Have the Python package's workers run every step on the SDK's own operations",
    ),
    switch(
        Key::NoSampling,
        "fresnel_no_sampling",
        "Keep no samples of elements or keys, and no profile of the workers",
    ),
    switch(
        Key::NoCacheTokens,
        "fresnel_no_cache_tokens",
        "Send no cache tokens, so that workers keep no state or side input between bundles",
    ),
    switch(
        Key::NoEmbedding,
        "fresnel_no_embedding",
        "Keep all elements on the data stream, and none in bundle requests or responses",
    ),
    switch(
        Key::NoShortIds,
        "fresnel_no_short_ids",
        "Do not offer short ids for metrics",
    ),
    switch(
        Key::NoPaging,
        "fresnel_no_paging",
        "Send each group as one element, and never as a state-backed iterable",
    ),
    switch(
        Key::NoRealClock,
        "fresnel_no_real_clock",
        "Move processing time on to the next timer whenever the job is quiet",
    ),
    switch(
        Key::PortableWatch,
        "fresnel_portable_watch",
        "Run Watch as it would run on another runner",
    ),
    valued(
        Key::Debug,
        "fresnel_debug",
        "TOPICS",
        "Log decoded messages: all, or any of control+data+state+timers+metrics+splits+watermarks",
    ),
    switch(
        Key::Pedantic,
        "fresnel_pedantic",
        "Fail the job where the runner would otherwise make up for a worker's fault",
    ),
];

pub const PRISM_NAMES: [(&str, Key); 2] = [
    ("prism_disable_sdf_split", Key::NoSplitting),
    ("prism_disable_rtc", Key::NoRealClock),
];

/// Values are all text, so that it is the server that says what is wrong with one.
pub fn descriptors() -> Vec<PipelineOptionDescriptor> {
    let descriptor = |row: &Row| PipelineOptionDescriptor {
        name: row.name.to_owned(),
        r#type: row.value.map_or(Type::Boolean, |_| Type::String).into(),
        description: row.help.to_owned(),
        default_value: String::new(),
        group: "Fresnel".to_owned(),
    };
    TABLE.iter().map(descriptor).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_the_table() {
        let line = |row: &Row| {
            let value = row.value.map(|value| format!("={value}"));
            format!(
                "| `{}{}` | {} |\n",
                row.name,
                value.unwrap_or_default(),
                row.help
            )
        };
        let table: String = TABLE.iter().map(line).collect();
        let manual = std::fs::read_to_string("../docs/options.md").unwrap();
        assert!(manual.contains(&table), "docs/options.md needs:\n{table}");
    }
}
