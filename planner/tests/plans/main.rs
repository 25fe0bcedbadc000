//! A snapshot of the plan for each pass. `INSTA_UPDATE=always cargo test` rewrites them.

mod builder;
mod sdks;
mod updates;

use builder::{Builder, function};
use fresnel_planner::{Options, plan};
use fresnel_proto::pipeline::{CombinePayload, Components, ParDoPayload, StateSpec};
use fresnel_proto::urn::transform::*;
use insta::assert_snapshot;

fn pairs() -> Builder {
    Builder::new().map("Pairs", "Start")
}

#[test]
fn steps_fuse_up_to_a_grouping_or_another_environment() {
    let pipeline = pairs()
        .map("A", "Pairs")
        .group("Group", "A")
        .map("B", "Group")
        .map("C", "B");
    let move_c = |parts: &mut Components| {
        parts.transforms.get_mut("C").unwrap().environment_id = "there".to_owned();
    };
    assert_snapshot!(pipeline.edit(move_c).planned());
}

#[test]
fn without_fusion_each_step_has_a_stage() {
    let pipeline = pairs().map("A", "Pairs").map("B", "Pairs").pipeline;
    let options = Options {
        no_fusion: true,
        ..Options::default()
    };
    let stages = plan(&pipeline, options).unwrap().stages;
    let steps: Vec<_> = stages.iter().map(|stage| stage.steps.join("+")).collect();
    assert_eq!(steps, ["Start", "Pairs", "A", "B"]);
}

#[test]
fn a_side_input_is_never_made_in_the_stage_that_reads_it() {
    let pipeline = pairs().map("Side", "Pairs");
    assert_snapshot!(
        pipeline
            .pardo("Join", &["Pairs", "Side"], Default::default())
            .planned()
    );
}

#[test]
fn a_combiner_is_lifted() {
    let payload = CombinePayload {
        combine_fn: function("example:sum", ()),
        accumulator_coder_id: "opaque".to_owned(),
    };
    let pipeline = pairs()
        .group("Sum/Group", "Pairs")
        .map("Sum/Values", "Sum/Group");
    assert_snapshot!(
        pipeline
            .wrap("Sum", function(COMBINE_PER_KEY, payload), 2)
            .planned()
    );
}

#[test]
fn a_flatten_is_unzipped_and_an_empty_one_has_no_stage() {
    let pipeline = pairs()
        .group("Group", "Pairs")
        .map("Opened", "Group")
        .flatten("None", &[]);
    let pipeline = pipeline
        .flatten("All", &["Pairs", "Opened", "None"])
        .map("After", "All");
    assert_snapshot!(pipeline.planned());
}

#[test]
fn a_reshuffle_is_only_a_break_between_stages() {
    let pipeline = pairs()
        .group("Shuffle/Group", "Pairs")
        .map("Shuffle/Open", "Shuffle/Group");
    let pipeline = pipeline.wrap("Shuffle", function(RESHUFFLE, ()), 2);
    assert_snapshot!(pipeline.map("After", "Shuffle/Open").planned());
}

#[test]
fn a_splittable_dofn_is_expanded() {
    let restriction_coder_id = "opaque".to_owned();
    let payload = ParDoPayload {
        restriction_coder_id,
        ..Default::default()
    };
    assert_snapshot!(
        pairs()
            .pardo("Read", &["Pairs"], payload)
            .map("After", "Read")
            .planned()
    );
}

#[test]
fn a_stateful_dofn_starts_a_stage_and_unknown_coders_get_a_length() {
    let state_specs = [("count".to_owned(), StateSpec::default())].into();
    let payload = ParDoPayload {
        state_specs,
        ..Default::default()
    };
    let opaque = |parts: &mut Components| {
        parts.pcollections.get_mut("Pairs").unwrap().coder_id = "opaque pair".to_owned();
    };
    assert_snapshot!(
        pairs()
            .pardo("Count", &["Pairs"], payload)
            .edit(opaque)
            .planned()
    );
}

#[test]
fn a_composite_of_an_unknown_kind_runs_as_its_parts() {
    let pipeline = pairs().map("Fancy/A", "Pairs").map("Fancy/B", "Fancy/A");
    assert_snapshot!(
        pipeline
            .wrap("Fancy", function("example:fancy", ()), 2)
            .planned()
    );
}

#[test]
fn a_mistake_is_refused_with_its_step() {
    let own_part = |parts: &mut Components| {
        parts.coders.get_mut("pair").unwrap().component_coder_ids[1] = "pair".to_owned();
    };
    let refusals = [
        pairs().map("Lost", "Nowhere"),
        pairs().map("Ping", "Pong").map("Pong", "Ping"),
        pairs().step("Odd", function("example:odd", ()), &["Pairs"], "pair"),
        pairs().group("Keyless", "Start"),
        pairs().group("Group", "Pairs").edit(own_part),
    ];
    assert_snapshot!(refusals.map(|pipeline| pipeline.planned()).join("\n"));
}

#[test]
fn a_flatten_lists_only_the_inputs_that_reach_it_in_its_stage() {
    let pipeline = pairs().group("Group", "Pairs").map("Opened", "Group");
    let pipeline = pipeline.flatten("All", &["Pairs", "Pairs", "Opened"]);
    let plan = plan(&pipeline.pipeline, Options::default()).unwrap();
    let programs = plan.stages.iter().flat_map(|stage| &stage.programs);
    let flattens = programs.filter_map(|program| program.descriptor("").transforms.remove("All"));
    let inputs: Vec<Vec<_>> = flattens.map(|f| f.inputs.into_values().collect()).collect();
    assert_eq!(inputs, [vec!["Pairs", "Pairs"], vec!["Opened"]]);
}

#[test]
fn a_native_sink_of_another_runner_is_refused() {
    let sink = function("beam:transform:pubsub_write:v1", ());
    let no_output =
        |parts: &mut Components| parts.transforms.get_mut("Write").unwrap().outputs.clear();
    let pipeline = pairs()
        .step("Write", sink, &["Pairs"], "pair")
        .edit(no_output);
    assert!(pipeline.planned().starts_with("Step 'Write': neither"));
}

#[test]
fn two_thousand_stages_are_planned() {
    let mut pipeline = Builder::new().map("Map 0", "Start");
    for n in 1..=1000 {
        let group = format!("Group {n}");
        pipeline = pipeline
            .group(&group, &format!("Map {}", n - 1))
            .map(&format!("Map {n}"), &group);
    }
    assert_eq!(
        plan(&pipeline.pipeline, Options::default())
            .unwrap()
            .stages
            .len(),
        2002
    );
}
